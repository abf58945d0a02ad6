"""Distributed checkpoints. Each appears whole or not at all, and loads on any number of ranks."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from elmod_assets.model.network import Network
from elmod_assets.model.parallel import World, whole
from elmod_assets.model.plan import PROGRESS

warnings.filterwarnings("ignore", "torch.distributed is disabled")


def _state(network: Network, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
    return dict(zip(("model", "optimizer"), get_state_dict(network, optimizer), strict=True))


def finished(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob("step-*"))


def save(
    folder: Path,
    progress: dict[str, int],
    network: Network,
    optimizer: torch.optim.Optimizer,
    world: World,
    keep: int,
) -> None:
    unfinished = folder / "unfinished"
    if world.rank == 0:
        shutil.rmtree(unfinished, ignore_errors=True)
    world.barrier()
    checkpoint.save(_state(network, optimizer), checkpoint_id=unfinished)
    if world.rank == 0:
        (unfinished / PROGRESS).write_text(json.dumps(progress), encoding="utf-8")
        unfinished.rename(folder / f"step-{progress['steps']:09}")
        for old in finished(folder)[:-keep]:
            shutil.rmtree(old)
    world.barrier()


def load(path: Path, network: Network, optimizer: torch.optim.Optimizer) -> int:
    """Returns the steps that it has behind it. The optimizer keeps the settings that it was given."""
    settings = [
        {key: value for key, value in group.items() if key != "params"} for group in optimizer.param_groups
    ]
    state = _state(network, optimizer)
    checkpoint.load(state, checkpoint_id=path)
    set_state_dict(network, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    for group, own in zip(optimizer.param_groups, settings, strict=True):
        group.update(own)
    return json.loads((path / PROGRESS).read_bytes())["steps"]


def save_weights(path: Path, network: Network, world: World) -> None:
    weights = {}
    for name, parameter in network.named_parameters():
        gathered = whole(parameter.detach())
        if world.rank == 0:
            weights[name] = gathered.cpu().contiguous()
    if world.rank == 0:
        save_file(weights, path)

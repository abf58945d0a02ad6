"""Distributed checkpoints. Each appears whole or not at all, and loads on any number of ranks."""

import json
import shutil
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from torch import distributed
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from elmod_assets.model.learner import Learner
from elmod_assets.model.parallel import gathered
from elmod_assets.model.plan import PROGRESS, WEIGHTS, Progress, checkpoints_in

warnings.filterwarnings("ignore", "torch.distributed is disabled")


def _state(learner: Learner) -> dict[str, Any]:
    model, optimizer = get_state_dict(learner.network, learner.optimizers)
    return {"model": model, "optimizer": optimizer}


def load(path: Path, learner: Learner) -> None:
    """Loads the network and the optimizers' state. The optimizers keep the settings that they have."""

    def groups() -> list[dict[str, Any]]:
        return [group for optimizer in learner.optimizers for group in optimizer.param_groups]

    settings = [{key: value for key, value in group.items() if key != "params"} for group in groups()]
    state = _state(learner)
    checkpoint.load(state, checkpoint_id=path)
    set_state_dict(
        learner.network,
        learner.optimizers,
        model_state_dict=state["model"],
        optim_state_dict=state["optimizer"],
    )
    for group, before in zip(groups(), settings, strict=True):
        group.update(before)


def _save_weights(path: Path, learner: Learner) -> None:
    weights = {}
    for name, parameter in learner.network.named_parameters():
        whole = gathered(parameter.detach())  # every rank must take part
        if learner.world.rank == 0:
            weights[name] = whole.cpu().contiguous()
    if learner.world.rank == 0:
        save_file(weights, path)


class Saver(AbstractContextManager["Saver"]):
    """Copies the state to main memory, and writes it from there while training goes on."""

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._folder = Path(learner.plan.folder)
        self._unfinished = self._folder / "unfinished"
        # Its own group, so that its messages do not cross those of the training steps.
        self._group: Any = distributed.new_group(backend="gloo") if learner.world.sharded else None
        self._finisher = ThreadPoolExecutor(1)
        self._finishing: Future[None] | None = None

    def save(self, progress: Progress, with_weights: bool) -> None:
        """Starts to write a checkpoint. One with weights is a milestone or the last, and is not pruned."""
        self.wait()
        world = self._learner.world
        if world.rank == 0:
            shutil.rmtree(self._unfinished, ignore_errors=True)
            self._unfinished.mkdir()
        if with_weights:
            _save_weights(self._unfinished / WEIGHTS, self._learner)
        world.barrier()
        writing = checkpoint.async_save(
            _state(self._learner), checkpoint_id=self._unfinished, process_group=self._group
        )
        self._finishing = self._finisher.submit(self._finish, writing, progress)

    def _finish(self, writing: Any, progress: Progress) -> None:
        writing.result()
        if self._learner.world.rank != 0:
            return
        (self._unfinished / PROGRESS).write_text(json.dumps(vars(progress)), encoding="utf-8")
        self._unfinished.rename(self._folder / f"step-{progress.steps:09}")
        for old in checkpoints_in(self._folder)[: -self._learner.plan.keep_checkpoints]:
            if not (old / WEIGHTS).exists():
                shutil.rmtree(old)

    def wait(self) -> None:
        """Waits until the last checkpoint is written, and raises if that has failed."""
        if self._finishing:
            self._finishing.result()

    def __exit__(self, *_: object) -> None:
        self._finisher.shutdown()
        self.wait()

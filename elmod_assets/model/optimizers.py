"""AdamW for all parameters, or Muon for the hidden matrices and AdamW for the rest."""

from contextlib import nullcontext
from typing import Any

import torch
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode

from elmod_assets.model.network import Network, is_hidden
from elmod_assets.model.plan import MUON

_BETAS = (0.9, 0.95)


class _WithoutBf16(TorchFunctionMode):
    """Makes Muon orthogonalize in fp32. On a CPU without instructions for bf16, that takes most of a step."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if kwargs and kwargs.get("dtype") is torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return function(*args, **(kwargs or {}))


def optimizers_for(network: Network, kind: str, weight_decay: float) -> list[Optimizer]:
    """Returns the optimizers. Each group's `scale` is the factor for its learning rate.

    muP slows the hidden matrices down as the model widens. Their decay per step stays what it was.

    An AdamW update's spectral norm grows with the width. Muon's grows with its root, when it is
    scaled to AdamW's root mean square. So one learning rate suits both, at any width.
    """
    slowing = network.shape.widening ** (0.5 if kind == MUON else 1)
    named = list(network.named_parameters())
    hidden = {
        "params": [parameter for name, parameter in named if is_hidden(name)],
        "scale": 1 / slowing,
        "weight_decay": weight_decay * slowing,
    }
    others = {
        "params": [parameter for name, parameter in named if not is_hidden(name)],
        "scale": 1.0,
        "weight_decay": 0.0,
    }
    if kind == MUON:
        return [
            torch.optim.Muon([hidden], adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([others], betas=_BETAS, fused=True),
        ]
    return [torch.optim.AdamW([hidden, others], betas=_BETAS, fused=True)]


def update(optimizers: list[Optimizer], lr: float, on_gpu: bool) -> None:
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = lr * group["scale"]
        with nullcontext() if on_gpu else _WithoutBf16():
            optimizer.step()
        optimizer.zero_grad()

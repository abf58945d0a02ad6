"""The output layer and its cross-entropy in one, a chunk of rows at a time.

Each chunk's gradient is taken at once, so its logits are neither kept nor computed again.
"""

from typing import Any

import torch
from torch import Tensor

IGNORED = -100  # as a target
LOGITS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 28}  # on a CPU, about what its cache holds


def _chunk(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The summed loss, and its gradient by the logits. That of an ignored row is still to be zeroed."""
    places, logs = targets.clamp(min=0)[:, None], logits.log_softmax(-1, dtype=torch.float32)
    picked = logs.gather(1, places)
    gradient = logs.exp_().scatter_(1, places, picked.exp() - 1)
    return -(picked[:, 0] * (targets != IGNORED)).sum(), gradient.to(logits.dtype)


class _OutputLoss(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, targets: Tensor, compiled: bool) -> Tensor:
        device, chunk = hidden.device.type, torch.compile(_chunk) if compiled else _chunk
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        counted, rows = (targets != IGNORED)[:, None], max(1, LOGITS_AT_ONCE[device] // len(weight))
        inputs, matrix = (hidden * counted).to(dtype), weight.to(dtype)
        total, by_hidden = hidden.new_zeros((), dtype=torch.float32), torch.empty_like(inputs)
        by_weight = torch.zeros_like(weight, dtype=torch.float32)
        for own, own_targets, own_gradient in zip(
            *(t.split(rows) for t in (inputs, targets, by_hidden)), strict=True
        ):
            loss, by_logits = chunk(own @ matrix.T, own_targets)
            total += loss
            torch.mm(by_logits, matrix, out=own_gradient)
            if dtype == torch.float32:
                by_weight.addmm_(by_logits.T, own)
            else:
                by_weight += by_logits.T @ own
        context.save_for_backward((by_hidden * counted).to(hidden.dtype), by_weight.to(weight.dtype))
        return total

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore[override]
        by_hidden, by_weight = context.saved_tensors
        return by_hidden * outer, by_weight * outer, None, None


def summed_loss(hidden: Tensor, weight: Tensor, targets: Tensor, compiled: bool = False) -> Tensor:
    return _OutputLoss.apply(hidden.flatten(0, 1), weight, targets.flatten(), compiled)

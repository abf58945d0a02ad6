"""The output layer and its cross-entropy in one, a chunk of rows at a time.

Each chunk's gradient is taken at once, so its logits are neither kept nor computed again.
"""

from typing import Any

import torch
from torch import Tensor

IGNORED = -100  # as a target
LOGITS_AT_ONCE = {"cpu": 1 << 22, "cuda": 1 << 28}  # on a CPU, about what its cache holds


def _loss_and_gradient(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the summed loss, and its gradient by the logits. The caller zeroes that of ignored rows."""
    log_probabilities = logits.log_softmax(-1, dtype=torch.float32)
    columns = targets.clamp(min=0)[:, None]
    of_targets = log_probabilities.gather(1, columns)
    # The gradient is the probabilities, with 1 taken from each target's.
    gradient = log_probabilities.exp_().scatter_(1, columns, of_targets.exp() - 1)
    loss = -of_targets[:, 0].masked_fill(targets == IGNORED, 0).sum()
    return loss, gradient.to(logits.dtype)


class _OutputLoss(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, targets: Tensor, compiled: bool) -> Tensor:
        device = hidden.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
        loss_and_gradient = torch.compile(_loss_and_gradient) if compiled else _loss_and_gradient
        ignored = (targets == IGNORED)[:, None]
        inputs = hidden.masked_fill(ignored, 0).to(dtype)  # so they add nothing to the weight's gradient
        matrix = weight.to(dtype)
        total = hidden.new_zeros((), dtype=torch.float32)
        hidden_gradient = torch.empty_like(inputs)
        weight_gradient = torch.zeros_like(weight, dtype=torch.float32)
        rows = max(1, LOGITS_AT_ONCE[device] // len(weight))
        chunks = zip(inputs.split(rows), targets.split(rows), hidden_gradient.split(rows), strict=True)
        for chunk, chunk_targets, chunk_gradient in chunks:
            loss, logit_gradient = loss_and_gradient(chunk @ matrix.T, chunk_targets)
            total += loss
            torch.mm(logit_gradient, matrix, out=chunk_gradient)
            if dtype == torch.float32:
                weight_gradient.addmm_(logit_gradient.T, chunk)
            else:
                weight_gradient += logit_gradient.T @ chunk
        hidden_gradient.masked_fill_(ignored, 0)
        context.save_for_backward(hidden_gradient.to(hidden.dtype), weight_gradient.to(weight.dtype))
        return total

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore[override]
        hidden_gradient, weight_gradient = context.saved_tensors
        return hidden_gradient * outer, weight_gradient * outer, None, None


def summed_loss(hidden: Tensor, weight: Tensor, targets: Tensor, compiled: bool = False) -> Tensor:
    """Returns the cross-entropy of the logits `hidden @ weight.T`, summed over the targets that count."""
    return _OutputLoss.apply(hidden.flatten(0, 1), weight, targets.flatten(), compiled)

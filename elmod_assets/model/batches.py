"""A rank's share of each step's sequences, and of the held-out text."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from elmod_assets.model.loss import IGNORED
from elmod_assets.model.parallel import World
from elmod_assets.model.plan import Plan


class Batch(NamedTuple):
    tokens: Tensor
    targets: Tensor

    def split(self, sequences: int, device: torch.device) -> list[Batch]:
        parts = zip(*(part.to(device).split(sequences) for part in self), strict=True)
        return [Batch(*part) for part in parts]


def _batch(tokens: np.ndarray, targets: np.ndarray, pad_id: int) -> Batch:
    targets = np.where(targets == pad_id, IGNORED, targets)
    return Batch(torch.from_numpy(tokens[:, :-1]), torch.from_numpy(targets[:, 1:]))


def _read(plan: Plan, positions: list[int], length: int) -> np.ndarray:
    tokens = plan.stream.rows(positions, length)
    if plan.skipped:
        places = np.add.outer(positions, np.arange(length))
        tokens[np.load(plan.skipped, mmap_mode="r").searchsorted(places, "right") % 2 == 1] = plan.pad_id
    return tokens


def batch_of(plan: Plan, step: int, world: World) -> Batch:
    """Steps count from 0 within the plan."""
    positions, length = plan.steps.positions(step)[world.rank :: world.size], plan.shape.context + 1
    tokens = _read(plan, positions, length)
    return _batch(tokens, plan.targets.rows(positions, length) if plan.targets else tokens, plan.pad_id)


def batches_from(first: int, plan: Plan, world: World) -> Iterator[Batch]:
    """Each is read while the one before it is trained on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(batch_of, plan, first, world)
        for step in range(first + 1, plan.steps.count):
            ready, coming = coming, reader.submit(batch_of, plan, step, world)
            yield ready.result()
        yield coming.result()


def held_out_batch(plan: Plan, source: str, world: World) -> Batch:
    """Padding fills it up, since all ranks must make the same number of forward passes."""
    (start, count), context = plan.held_out[source], plan.shape.context
    tokens_per_pass = world.size * plan.micro_sequences * context
    tokens = np.full(-(-count // tokens_per_pass) * tokens_per_pass + 1, plan.pad_id)
    tokens[:count] = _read(plan, [start], count)[0]
    rows = np.lib.stride_tricks.sliding_window_view(tokens, context + 1)[::context]
    own = rows[world.rank :: world.size].copy()
    return _batch(own, own, plan.pad_id)

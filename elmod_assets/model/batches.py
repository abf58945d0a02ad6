"""A rank's share of each step's sequences, and of the held-out text."""

import math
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
        """Returns micro-batches of this many sequences, on the device."""
        tokens = self.tokens.to(device).split(sequences)
        targets = self.targets.to(device).split(sequences)
        return [Batch(*pair) for pair in zip(tokens, targets, strict=True)]


def _batch(tokens: np.ndarray, targets: np.ndarray, pad_id: int) -> Batch:
    """Returns a batch in which each token's target is the next one, and padding is not learnt."""
    targets = np.where(targets == pad_id, IGNORED, targets)
    return Batch(torch.from_numpy(tokens[:, :-1]), torch.from_numpy(targets[:, 1:]))


def _read(plan: Plan, positions: list[int], length: int) -> np.ndarray:
    """Returns a row of tokens for each position, with padding in the ranges that the plan skips."""
    tokens = plan.stream.rows(positions, length)
    if plan.skipped:
        places = np.add.outer(positions, np.arange(length))
        # The file has starts and ends in turn, so a place inside a range has an odd number before it.
        edges_before = np.load(plan.skipped, mmap_mode="r").searchsorted(places, "right")
        tokens[edges_before % 2 == 1] = plan.pad_id
    return tokens


def batch_of(plan: Plan, step: int, world: World) -> Batch:
    """Returns this rank's sequences of a step. Steps count from 0 within the plan."""
    positions = plan.steps.positions(step)[world.rank :: world.size]
    length = plan.shape.context + 1
    tokens = _read(plan, positions, length)
    targets = plan.targets.rows(positions, length) if plan.targets else tokens
    return _batch(tokens, targets, plan.pad_id)


def batches_from(first: int, plan: Plan, world: World) -> Iterator[Batch]:
    """Yields the batches from a step on. Each is read while the one before it is trained on."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(batch_of, plan, first, world)
        for step in range(first + 1, plan.steps.count):
            ready = coming
            coming = reader.submit(batch_of, plan, step, world)
            yield ready.result()
        yield coming.result()


def held_out_batch(plan: Plan, source: str, world: World) -> Batch:
    """Returns this rank's share of a source's held-out tokens.

    It is padded, since all ranks must make the same number of forward passes.
    """
    start, count = plan.held_out[source]
    context = plan.shape.context
    tokens_per_pass = world.size * plan.micro_sequences * context
    passes = math.ceil(count / tokens_per_pass)
    tokens = np.full(passes * tokens_per_pass + 1, plan.pad_id)
    tokens[:count] = _read(plan, [start], count)[0]
    rows = np.lib.stride_tricks.sliding_window_view(tokens, context + 1)[::context]
    share = rows[world.rank :: world.size].copy()
    return _batch(share, share, plan.pad_id)

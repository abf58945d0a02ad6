"""Rows of integers on their way from one set of tasks to the next, through files in the store."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from elmod_assets.store.files import each, publishing, read_range
from elmod_assets.text.words import Positions

Rows = NDArray[np.int64]


class Piece(NamedTuple):
    path: Path
    start: int  # in bytes
    end: int


Pile = list[Piece]  # all rows for one task, in the order in which they were dealt


class Dealt(NamedTuple):
    """A file of rows, sorted by the pile that each is for."""

    path: Path
    bounds: Positions  # in bytes


def pile_of(files: Sequence[Dealt], number: int) -> Pile:
    pieces = (Piece(path, int(bounds[number]), int(bounds[number + 1])) for path, bounds in files)
    return [piece for piece in pieces if piece.end > piece.start]


def rows_in(pile: Pile, width: int = 3) -> Rows:
    parts = each(lambda piece: read_range(*piece), pile, pile[0].path) if pile else []
    return np.frombuffer(bytearray().join(parts), np.int64).reshape(-1, width)


@njit(cache=True)
def _sorted(rows: Rows, targets: Positions, piles: int) -> tuple[Rows, Positions]:
    bounds = np.zeros(piles + 1, np.int64)
    for pile in targets:
        bounds[pile + 1] += 1
    bounds = np.cumsum(bounds)
    dealt, free = np.empty_like(rows), bounds.copy()
    for at, pile in enumerate(targets):
        for column in range(rows.shape[1]):
            dealt[free[pile], column] = rows[at, column]
        free[pile] += 1
    return dealt, bounds


def deal(batches: Iterable[tuple[Rows, Positions]], piles: int, room: int, stem: Path) -> list[Dealt]:
    """Each batch is rows, and the pile of each. A file is written whenever `room` rows have come."""
    files: list[Dealt] = []
    waiting: list[tuple[Rows, Positions]] = []

    def spill() -> None:
        rows, bounds = _sorted(*(np.concatenate(column) for column in zip(*waiting, strict=True)), piles)
        waiting.clear()
        files.append(Dealt(stem.with_name(f"{stem.name}-{len(files)}"), bounds * 8 * rows.shape[1]))
        with publishing(files[-1].path, flush=False) as file:
            file.write(rows.data)

    count = 0
    for rows, targets in batches:
        if len(rows):
            waiting.append((rows, targets.astype(np.int64, copy=False)))
            if (count := count + len(rows)) >= room:
                count = 0
                spill()
    if waiting:
        spill()
    return files

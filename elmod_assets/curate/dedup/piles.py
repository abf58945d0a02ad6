"""Finding equal keys among more of them than memory holds."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numba import njit

from elmod_assets.curate.words import Bytes, Hashes, Positions, mix

_WORKING_BYTES = 96  # per key of a pile: itself, its place, its share of the table, and the result
_BEST_PILE = 1 << 20  # keys; the table of a larger one no longer fits the processor's cache


@njit(cache=True)
def _bloom(bits: Bytes, keys: Hashes, add: bool) -> np.ndarray:
    found, mask = np.ones(len(keys), np.bool_), np.uint64(8 * len(bits) - 1)
    for at, key in enumerate(keys):
        for _ in range(4):
            key = mix(key + np.uint64(1))
            place, bit = (key & mask) >> np.uint64(3), np.uint8(1 << np.int64(key & np.uint64(7)))
            if add:
                bits[place] |= bit
            elif not bits[place] & bit:
                found[at] = False
                break
    return found


class Bloom:
    """Says which keys of earlier sources could matter. A false hit costs time, and nothing else."""

    def __init__(self, keys: int, budget: int) -> None:
        self._bits = np.zeros(1 << max(10, min(4 * keys, budget).bit_length() - 1), np.uint8)

    def add(self, keys: Hashes) -> None:
        _bloom(self._bits, keys.ravel(), True)

    def may_hold(self, keys: Hashes) -> np.ndarray:
        return _bloom(self._bits, keys.ravel(), False).reshape(keys.shape)


@njit(cache=True)
def _deal(keys: Hashes, places: Positions, piles: int) -> tuple[Positions, Positions]:
    pile_of = (keys >> np.uint64(40)) % np.uint64(piles)
    bounds = np.zeros(piles + 1, np.int64)
    for pile in pile_of:
        bounds[np.int64(pile) + 1] += 1
    bounds = np.cumsum(bounds)
    dealt, free = np.empty((len(keys), 2), np.int64), bounds.copy()
    for at, pile in enumerate(pile_of):
        dealt[free[pile], 0], dealt[free[pile], 1] = np.int64(keys[at]), places[at]
        free[pile] += 1
    return dealt, bounds


@njit(cache=True)
def _repeats(pile: Positions, to_first: bool) -> tuple[Positions, Positions]:
    size = 2
    while size < 2 * len(pile):
        size *= 2
    table = np.full(size, -1, np.int64)
    places, earlier = np.empty(len(pile), np.int64), np.empty(len(pile), np.int64)
    count = 0
    for row in range(len(pile)):
        slot = pile[row, 0] & (size - 1)
        while table[slot] >= 0 and pile[table[slot], 0] != pile[row, 0]:
            slot = (slot + 1) & (size - 1)
        if table[slot] >= 0:
            places[count], earlier[count] = pile[row, 1], pile[table[slot], 1]
            count += 1
        if table[slot] < 0 or not to_first:
            table[slot] = row
    return places[:count], earlier[:count]


class Piles:
    """Keys with their places, dealt onto files so that equal keys meet in one that fits the budget."""

    def __init__(self, folder: Path, expected: int, budget: int) -> None:
        piles = 1 + expected // min(_BEST_PILE, budget // _WORKING_BYTES)
        self._files = [folder / f"pile-{number}" for number in range(piles)]
        self._room = min(8 * _BEST_PILE + 4096 * piles, budget // _WORKING_BYTES)
        self._waiting: list[tuple[Hashes, Positions]] = []
        self._count = 0
        for file in self._files:
            file.write_bytes(b"")

    def add(self, keys: Hashes, places: Positions) -> None:
        self._waiting.append((keys.ravel(), places.ravel()))
        self._count += keys.size
        if self._count > self._room:
            self._spill()

    def _spill(self) -> None:
        if self._waiting:
            keys, places = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
            self._waiting, self._count = [], 0
            dealt, bounds = _deal(keys, places, len(self._files))
            for number, file in enumerate(self._files):
                with file.open("ab") as stream:
                    stream.write(dealt[bounds[number] : bounds[number + 1]].data)

    def repeats(self, to_first: bool) -> Iterator[tuple[Positions, Positions]]:
        """Places whose key was added before, each with the first or the latest such place."""
        self._spill()
        for file in self._files:
            yield _repeats(np.fromfile(file, np.int64).reshape(-1, 2), to_first)
            file.unlink()

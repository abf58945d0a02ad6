"""Finding equal keys among more of them than one machine holds.

Tasks deal rows of a key, a document and a detail onto piles by the key. Of earlier sources they deal only
what passes a Bloom filter of this source's keys; a false hit costs time, and nothing else. Then one task for
each pile links the rows with equal keys.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from elmod_assets.curate.dedup.members import SHARD_SHIFT, Group, Member, grouped
from elmod_assets.curate.dedup.piles import Dealt, Pile, Rows, deal, pile_of, rows_in
from elmod_assets.store.files import publishing
from elmod_assets.text.words import Positions, mix

_WORKING_BYTES = 128  # per row of a pile: itself, its share of the table, and the result
_BEST_PILE = 1 << 20  # rows; the table of a larger one no longer fits the processor's cache
_MOST_TASKS = 1024  # unless memory asks for more; the number of pieces is its square

Keyed = Callable[[Member], Iterator[Rows]]
# From rows of a document, its detail, and the document that it is linked to: the rows to hand on.
Linked = Callable[[Rows], Rows]


@njit(cache=True, inline="always")
def _pile(key: np.int64, piles: int) -> int:
    return ((key >> 32) & 0x7FFFFFFF) * piles >> 31  # type: ignore[return-value]


@njit(cache=True)
def _piles(rows: Rows, piles: int) -> Positions:
    return np.array([_pile(key, piles) for key in rows[:, 0]], np.int64)


@njit(cache=True)
def _bloom(words: np.ndarray, rows: Rows, add: bool) -> np.ndarray:
    """A row of `words` for each pile. All bits of a key are in one word, so it costs one look into memory."""
    found = np.empty(len(rows), np.bool_)
    for at, key in enumerate(rows[:, 0]):
        value, bits = mix(np.uint64(key)), np.uint64(0)
        for shift in range(34, 64, 6):
            bits |= np.uint64(1) << ((value >> np.uint64(shift)) & np.uint64(63))
        place = _pile(key, len(words)), np.int64(value & np.uint64(words.shape[1] - 1))
        if add:
            words[place] |= bits
        found[at] = words[place] & bits == bits
    return found


@njit(cache=True)
def _repeats(pile: Rows, to_first: bool) -> Rows:
    size = 2
    while size < 2 * len(pile):
        size *= 2
    table, links, count = np.full(size, -1, np.int32), np.empty_like(pile), 0
    for row in range(len(pile)):
        slot = pile[row, 0] & (size - 1)
        while table[slot] >= 0 and pile[table[slot], 0] != pile[row, 0]:
            slot = (slot + 1) & (size - 1)
        if table[slot] >= 0:
            links[count, 0], links[count, 1], links[count, 2] = (
                pile[row, 1],
                pile[row, 2],
                pile[table[slot], 1],
            )
            count += 1
        if table[slot] < 0 or not to_first:
            table[slot] = row
    return links[:count]


def _deal_keys(
    keyed: Keyed, group: Group, blooms: list[Path], piles: int, room: int, stem: Path
) -> list[Dealt]:
    batches = chain.from_iterable(map(keyed, group))
    if blooms:
        words = np.frombuffer(bytearray().join(path.read_bytes() for path in blooms), np.uint64)
        batches = chain(rows[_bloom(words.reshape(piles, -1), rows, False)] for rows in batches)
    return deal(((rows, _piles(rows, piles)) for rows in batches), piles, room, stem)


def _write_bloom(pile: Pile, size: int, path: Path) -> Path:
    _bloom(words := np.zeros((1, size), np.uint64), rows_in(pile), True)
    with publishing(path, flush=False) as file:
        file.write(words.data)
    return path


def _link(
    pile: Pile, to_first: bool, linked: Linked, firsts: Positions, room: int, stem: Path
) -> list[Dealt]:
    # Earlier sources, or one very common key, can make a pile too large. It is then read in several passes.
    passes = 1 + sum(piece.end - piece.start for piece in pile) // (2 * 24 * room)

    def share(number: int) -> Rows:
        pieces = (rows_in([piece]) for piece in pile)
        return np.concatenate([rows[(rows[:, 0] >> 24 & 0xFF) % passes == number] for rows in pieces])

    shares = map(share, range(passes)) if passes > 1 else [rows_in(pile)]
    links = (linked(_repeats(rows, to_first)) for rows in shares)
    by_group = ((rows, np.searchsorted(firsts, rows[:, 0] >> SHARD_SHIFT, "right") - 1) for rows in links)
    return deal(by_group, len(firsts), room, stem)


@dataclass(frozen=True)
class Shuffle:
    run: Callable[[Sequence[Callable[[], Any]]], list[Any]]
    folder: Path
    budget: int  # bytes, of one task
    earlier: list[Member]
    own: list[Member]

    def deal(self, calls: Sequence[Callable[[], list[Dealt]]]) -> list[Dealt]:
        return list(chain.from_iterable(self.run(calls)))

    def links(
        self, keyed: Keyed, size: Callable[[Member], int], to_first: bool, linked: Linked
    ) -> list[tuple[Group, Pile]]:
        """Groups of shards, each with the rows for its documents. `size` is about a shard's number of keys.

        A row whose key came before is linked to the first or the latest document with that key.
        """
        sizes, earlier_sizes = ([size(member) for member in own] for own in (self.own, self.earlier))
        room = min(self.budget // (2 * _WORKING_BYTES), max(_BEST_PILE, sum(sizes) // _MOST_TASKS))
        own = list(grouped(self.own, sizes, room))
        earlier = list(grouped(self.earlier, earlier_sizes, max(4 * room, sum(earlier_sizes) // _MOST_TASKS)))
        piles = range(1 + sum(sizes) // room)

        def deal_keys(groups: list[Group], blooms: list[Path]) -> list[Dealt]:
            work = partial(_deal_keys, keyed, blooms=blooms, piles=len(piles), room=room)
            return self.deal([partial(work, g, stem=self.folder / f"keys-{g[0].number}") for g in groups])

        files = deal_keys(own, [])
        if earlier:
            words = 1 << max(7, (min(4 * sum(sizes), self.budget // 4) // (8 * len(piles))).bit_length() - 1)
            calls = [
                partial(_write_bloom, pile_of(files, n), words, self.folder / f"bloom-{n}") for n in piles
            ]
            files = deal_keys(earlier, self.run(calls)) + files
        groups = earlier + own
        firsts = np.array([group[0].number for group in groups])
        work = partial(_link, to_first=to_first, linked=linked, firsts=firsts, room=room)
        links = self.deal([partial(work, pile_of(files, n), stem=self.folder / f"links-{n}") for n in piles])
        return [(group, pile) for n, group in enumerate(groups) if (pile := pile_of(links, n))]

"""The shards that one deduplication looks at, in order, and the numbers that it knows documents by.

A document's number is that of its shard, then its place in the input file.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.piles import Pile, rows_in
from elmod_assets.store.shard import Shard
from elmod_assets.text.words import Positions

SHARD_SHIFT = 32
_MOST_SHARDS = 500  # in one task


@dataclass(frozen=True)
class Member:
    number: int
    signatures: Shard
    verdicts: Shard | None = None  # of an earlier source
    copies: Pile = field(default_factory=list)  # of this source, once they are known

    def numbers(self, ids: pl.Series) -> Positions:
        return ids.str.slice(17).cast(pl.Int64).to_numpy() | self.number << SHARD_SHIFT

    def dropped(self) -> Positions:
        if self.verdicts:
            return self.numbers(self.verdicts.read("doc_id", "duplicate_of").drop_nulls()["doc_id"])
        return rows_in(self.copies)[:, 0]

    def count(self, name: str) -> int:
        return int(self.signatures.counts.get(name, 0))


Group = list[Member]


def grouped(members: Iterable[Member], sizes: Iterable[int], room: int) -> Iterator[Group]:
    """Neighbours whose sizes add up to about `room`."""
    group, total = Group(), 0
    for member, size in zip(members, sizes, strict=True):
        if group and (total + size > room or len(group) == _MOST_SHARDS):
            yield group
            group, total = [], 0
        group.append(member)
        total += size
    if group:
        yield group


@lru_cache(1)
def _keys(path: Path) -> np.ndarray:
    return np.frombuffer(path.read_bytes(), "S16")


def ids_of(numbers: Positions, keys: Path) -> pl.Series:
    """`keys` is a file with the first half of each shard's ids."""
    halves = pl.Series(_keys(keys)[numbers >> SHARD_SHIFT].tolist(), dtype=pl.Binary).cast(pl.String)
    return halves + "-" + pl.Series(numbers & (1 << SHARD_SHIFT) - 1).cast(pl.String)

"""The shards that one deduplication looks at, in order, and the numbers that it knows documents by.

A document's number is that of its shard, then its row among the signatures.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.curate.dedup.piles import Pile, Rows, rows_in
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
        """Of those that have a signature."""
        rows = self.signatures.read("doc_id").with_row_index("row")
        found = rows.join(ids.to_frame("doc_id"), "doc_id", "semi", maintain_order="left")
        return found["row"].cast(pl.Int64).to_numpy() | self.number << SHARD_SHIFT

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


def packed(ids: pl.Series) -> Rows:
    """Each id as two integers. A 1 before the digits keeps their leading zeros."""
    keys = np.frombuffer(bytes.fromhex(ids.str.head(KEY_LENGTH).str.join().item()), np.int64)
    return np.stack([keys, ("1" + ids.str.slice(KEY_LENGTH + 1)).cast(pl.Int64).to_numpy()], axis=1)


def ids_of(numbers: Positions, owners: Rows) -> pl.Series:
    """`owners` has sorted rows of a number and its packed id."""
    rows = owners[np.searchsorted(owners[:, 0], numbers)]
    keys = pl.Series(np.frombuffer(rows[:, 1].tobytes(), "V8").tolist(), dtype=pl.Binary).bin.encode("hex")
    return keys + "-" + pl.Series(rows[:, 2]).cast(pl.String).str.slice(1)

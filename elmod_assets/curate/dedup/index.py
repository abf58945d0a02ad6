"""The index of a source: all that later sources need to know of its survivors.

Shard n holds the ids and hashes of the nth group of documents, and in two side files the nth range of the
keys, sorted. A crawl has a few hundred such shards, however many shards of text it has.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from elmod_assets.curate.dedup import keys, signatures
from elmod_assets.curate.dedup.exchange import MOST_TASKS, Exchange, Partition
from elmod_assets.curate.dedup.keys import KEYS, MAX_CANDIDATES
from elmod_assets.curate.dedup.numbering import Group, NumberedShard, grouped, numbered
from elmod_assets.recipe.curation import Dedup
from elmod_assets.store.mapping import ShardFunction, ShardWriter
from elmod_assets.store.shard import Shard
from elmod_assets.text.words import Hashes, Positions

SCHEMA = pl.Schema({name: signatures.SCHEMA[name] for name in ("doc_id", "exact", "minhash")})
COPY_KEYS, PASSAGE_KEYS = ".copies", ".passages"  # the side files
_KEYS_PER_ROW_GROUP = 1 << 17
_SLOTS_PER_KEY = 16  # at least, in a `_KeySet`
_SCANNED_PER_OWN_KEY = 64  # reading this many keys of an index is about a task's work for one of its own

Index = list[NumberedShard]


def _copies_in(shard: NumberedShard, verdicts: Shard) -> Positions:
    """Returns the numbers of the documents that were dropped as copies."""
    dropped = verdicts.read("doc_id", "duplicate_of").drop_nulls()["doc_id"]
    is_copy = shard.shard.read("doc_id")["doc_id"].is_in(dropped.implode())
    return shard.first + np.flatnonzero(is_copy.to_numpy())


def _keys_of_survivors(
    keys_of: Callable[[NumberedShard, Positions], pl.DataFrame],
    group: Group,
    verdicts: list[Shard],
    partitions: int,
) -> pl.DataFrame:
    frames = [keys_of(shard, _copies_in(shard, own)) for shard, own in zip(group, verdicts, strict=True)]
    return keys.by_key(frames, partitions)


def _write_keys(rows: pl.DataFrame, suffix: str, out: ShardWriter) -> None:
    # Stored as differences, a key and its document take 8 bytes, and are read three times as fast as zstd.
    pq.write_table(
        rows.to_arrow(),
        out.side(suffix),
        row_group_size=_KEYS_PER_ROW_GROUP,
        column_encoding="DELTA_BINARY_PACKED",
        compression="none",
        use_dictionary=False,
        write_page_checksum=True,
    )
    out.counts[f"keys{suffix}"] = rows.height


def _write_shard(
    group: Group, verdicts: list[Shard], copy_keys: Partition, passage_keys: Partition, out: ShardWriter
) -> None:
    for shard, own in zip(group, verdicts, strict=True):
        survives = ~pl.col("doc").is_in(pl.Series(_copies_in(shard, own)).implode())
        for batch in shard.batches(*SCHEMA):
            # A copy keeps its row, since the row gives a document's number.
            out.write(batch.with_columns(pl.when(survives).then(pl.col(*SCHEMA))))
            out.counts["documents"] += batch.height
    key = pl.col("key")
    is_among_the_latest = key.ne_missing(key.shift(-MAX_CANDIDATES))
    _write_keys(keys.sorted_by_key(copy_keys).filter(is_among_the_latest), COPY_KEYS, out)
    is_first = key.ne_missing(key.shift())
    _write_keys(keys.sorted_by_key(passage_keys).filter(is_first), PASSAGE_KEYS, out)


def shard_writers(
    exchange: Exchange, settings: Dedup, signed: list[Shard], verdicts: list[Shard]
) -> list[ShardFunction]:
    """Partitions the keys of a source's survivors. Returns the work for each shard of its index."""
    groups = grouped(
        numbered(signed, 0),
        lambda shard: max(keys.count_copy_keys(settings, shard), keys.count_passage_keys(shard)),
        exchange,
    )
    remaining = iter(verdicts)
    with_verdicts = [(group, [next(remaining) for _ in group]) for group in groups]
    calls = [
        partial(_keys_of_survivors, partial(keys.copy_keys, settings), *pair, len(groups))
        for pair in with_verdicts
    ]
    copy_keys = exchange.shuffle(calls, KEYS, len(groups))
    calls = []
    if min_bytes := settings.min_passage_bytes:
        calls = [
            partial(_keys_of_survivors, partial(keys.passage_keys, min_bytes), *pair, len(groups))
            for pair in with_verdicts
        ]
    passage_keys = exchange.shuffle(calls, KEYS, len(groups))
    return [
        partial(_write_shard, *pair, copy_keys[n], passage_keys[n]) for n, pair in enumerate(with_verdicts)
    ]


@dataclass(frozen=True)
class _KeyFile(Shard):
    """A shard's side file, which is read and checked like its Parquet file."""

    suffix: str = ""

    @property
    def path(self) -> Path:
        return self.side(self.suffix)


class _KeySet:
    """Sorted, distinct keys, to look for among many more.

    A table with a flag for each slice of their range turns away 15 in 16 other keys without a search. It is
    sized to the keys, and sorted keys walk through it in order.
    """

    def __init__(self, keys: Hashes) -> None:
        self.lowest, self.highest = int(keys[0]), int(keys[-1])
        self._keys = keys
        bits = (_SLOTS_PER_KEY * len(keys)).bit_length()
        self._shift = max(0, (self.highest - self.lowest).bit_length() - bits)
        self._is_taken = np.zeros(1 << bits, np.bool_)
        self._is_taken[self._slots(keys)] = True

    def _slots(self, keys: Hashes) -> Positions:
        return (keys >> self._shift).view(np.int64) & (len(self._is_taken) - 1)

    def find(self, others: Hashes) -> tuple[Positions, Positions]:
        """Returns where the keys that both have are in this set, and where they are in `others`."""
        maybe = np.flatnonzero(self._is_taken.take(self._slots(others)))
        places = np.searchsorted(self._keys, others[maybe]).clip(max=len(self._keys) - 1)
        is_equal = self._keys[places] == others[maybe]
        return places[is_equal], maybe[is_equal]


def _matches(file: _KeyFile, wanted: _KeySet) -> Iterator[tuple[Positions, Positions]]:
    with file.parquet() as parquet:
        for group in range(parquet.num_row_groups):
            span = parquet.metadata.row_group(group).column(0).statistics
            if span and span.min <= wanted.highest and span.max >= wanted.lowest:
                rows = parquet.read_row_group(group, use_threads=False)
                places, found = wanted.find(rows["key"].to_numpy())
                yield places, rows["doc"].to_numpy()[found]


@dataclass(frozen=True)
class Probe:
    """The parts of the earlier indexes that can hold the keys of one partition."""

    suffix: str
    sources: list[tuple[int, list[Shard]]]  # each with the number of its first document

    def matches(self, keys: Hashes) -> Iterator[tuple[Positions, Positions]]:
        """Looks for sorted, distinct keys, in the latest source first.

        Yields for each source the place in `keys` of each match, and the document that has the key.
        """
        if not self.sources:
            return
        wanted = _KeySet(keys)
        for first, shards in reversed(self.sources):
            files = [_KeyFile(**vars(shard), suffix=self.suffix) for shard in shards]
            if found := [match for file in files for match in _matches(file, wanted)]:
                places, docs = zip(*found, strict=True)
                yield np.concatenate(places), first + np.concatenate(docs)


def probes(earlier: list[Index], suffix: str, own_tasks: int, exchange: Exchange) -> list[Probe]:
    """Returns one for each partition of the keys. A small source after large ones gets more partitions."""
    work = sum(shard.count(f"keys{suffix}") for index in earlier for shard in index) // _SCANNED_PER_OWN_KEY
    partitions = max(own_tasks, min(MOST_TASKS, work // exchange.rows_per_task(work)))

    def part_of(index: Index, partition: int) -> tuple[int, list[Shard]]:
        shards = index[keys.overlapping(partition, partitions, len(index))]
        return index[0].first, [numbered_shard.shard for numbered_shard in shards]

    return [Probe(suffix, [part_of(index, n) for index in earlier]) for n in range(partitions)]

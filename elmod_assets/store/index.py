"""An index over a stage's shards: sorted hashes of what is looked up, each with its shard and row.

It is divided by ranges of hashes, so a look-up opens one of its files however large the source is.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import xxhash

from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, Task, runs_of, write_shard
from elmod_assets.store.shard import Shard, finished
from elmod_assets.store.stage import Output, Stage

_SCHEMA = pl.Schema({"hash": pl.Int64, "place": pl.UInt32, "row": pl.UInt32})
_HASHES = 1 << 56  # few enough to compress, and enough that two of ten billion rarely meet
_ROW_GROUP = 16_384
# The rows of shards that one task indexes. Larger tasks take more memory, and more tasks more reads.
_FEWEST_ROWS, _MOST_ROWS, _TASKS_WANTED = 100_000, 8_000_000, 64


def hash_of(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode()) % _HASHES


def hashed(rows_and_texts: Iterable[tuple[int, str]]) -> pl.DataFrame:
    pairs = np.fromiter(((hash_of(text), row) for row, text in rows_and_texts), "<i8,<u4")
    return pl.from_numpy(pairs, ["hash", "row"])


def _write_sorted(frames: Iterable[pl.DataFrame], out: ShardWriter) -> None:
    entries = pl.concat([pl.DataFrame(schema=_SCHEMA), *frames]).sort(_SCHEMA.names())
    for batch in entries.iter_slices(_ROW_GROUP):
        out.write(batch)


def _row_groups(file: pq.ParquetFile, overlaps: Callable[[int, int], bool]) -> list[int]:
    """Returns those for whose lowest and highest hash `overlaps` holds. The hash is the first column."""
    bounds = (file.metadata.row_group(number).column(0).statistics for number in range(file.num_row_groups))
    return [number for number, own in enumerate(bounds) if own and overlaps(own.min, own.max)]


def rows_with_hashes(file: pq.ParquetFile, hashes: pl.Series) -> pl.DataFrame:
    """Reads them from a file that is sorted by its column `hash`."""
    wanted = sorted(hashes)
    groups = _row_groups(file, lambda low, high: bisect_left(wanted, low) < bisect_right(wanted, high))
    rows = pl.DataFrame(file.read_row_groups(groups, use_threads=False))
    return rows.filter(pl.col("hash").is_in(hashes.implode()))


def _read_hashes(shard: Shard, hashes: list[int]) -> pl.DataFrame:
    with shard.parquet() as file:
        return rows_with_hashes(file, pl.Series(hashes))


def _read_between(stem: Path, start: int, end: int) -> pl.DataFrame:
    with Shard("", stem, "", {}).parquet() as file:
        groups = _row_groups(file, lambda low, high: low < end and high >= start)
        rows = pl.DataFrame(file.read_row_groups(groups, use_threads=False))
    return rows.filter(pl.col("hash").is_between(start, end, closed="left"))


def _write_partition(sorted_files: list[Path], number: int, partitions: int, out: ShardWriter) -> None:
    start, end = (-(-own * _HASHES // partitions) for own in (number, number + 1))
    _write_sorted((_read_between(stem, start, end) for stem in sorted_files), out)


Entries = Callable[[Shard], pl.DataFrame]  # a shard's columns `hash` and `row`


def _with_places(entries: Entries, shards: Iterable[tuple[int, Shard]]) -> Iterable[pl.DataFrame]:
    for place, shard in shards:
        yield entries(shard).select("hash", place=pl.lit(place, pl.UInt32), row="row")


def _write_group(entries: Entries, shards: list[tuple[int, Shard]], out: ShardWriter) -> None:
    _write_sorted(_with_places(entries, shards), out)


@dataclass(frozen=True)
class Index:
    name: str
    version: int
    indexed: Stage
    entries: Entries
    rows: str  # the count that says how many rows a shard has
    digest_of: Callable[[Manifest], str] = lambda indexed: indexed.digest

    @cached_property
    def stage(self) -> Stage:
        return Stage(
            self.name,
            self.version,
            lambda *_: None,
            self._build,
            per_source=True,
            needs=(self.indexed,),
            schema=_SCHEMA,
            digest_of=self.digest_of,
        )

    def _build(self, job: Job) -> Output:
        """Each task sorts the entries of some shards. Then each takes one range of hashes from them all."""
        indexed = job.input(self.indexed)
        room = np.clip(indexed.count(self.rows) / _TASKS_WANTED, _FEWEST_ROWS, _MOST_ROWS)
        groups = runs_of(enumerate(indexed.shards()), lambda own: own[1].counts.get(self.rows, 0), room)
        works = [partial(_write_group, self.entries, group) for group in groups]
        if len(works) > 1:
            stems = [job.shared_scratch / f"{number}-of-{len(works)}" for number in range(len(works))]
            missing = [
                (work, stem) for work, stem in zip(works, stems, strict=True) if not finished("", stem)
            ]
            job.run([partial(write_shard, work, stem, _SCHEMA) for work, stem in missing])
            works = [partial(_write_partition, stems, number, len(stems)) for number in range(len(stems))]
        tasks = [Task(str(number), (number, len(works)), work) for number, work in enumerate(works)]
        return Output(job.map(tasks, job.fingerprint).shards)

    def stored_for(self, home: Home, indexed: Manifest) -> Manifest | None:
        """Returns the index of this output, whatever recipe it was made for."""
        address = fingerprint(self.name, self.version, None, [self.digest_of(indexed)])
        return Manifest.read(home.folder(self.name, indexed.source), address)

    def look_up(self, home: Home, indexed: Manifest, texts: Collection[str]) -> pl.DataFrame:
        """Returns the `place` and `row` of each entry for these texts, and very rarely of another.

        Where the index is not built yet, the shards themselves are read.
        """
        hashes, found = pl.Series("hash", map(hash_of, texts), pl.Int64), [pl.DataFrame(schema=_SCHEMA)]
        if not (index := self.stored_for(home, indexed)):
            every = _with_places(self.entries, enumerate(indexed.shards())) if texts else ()
            found += (entries.filter(pl.col("hash").is_in(hashes.implode())) for entries in every)
        elif partitions := index.shard_count:
            by_partition = dict[int, list[int]]()
            for own in hashes:
                by_partition.setdefault(own * partitions // _HASHES, []).append(own)
            found += map(_read_hashes, index.shards(by_partition), by_partition.values(), strict=True)
        return pl.concat(found).select("place", "row").unique().sort("place", "row")

    def ids(
        self, home: Home, indexed: Manifest, texts: Collection[str], limit: int | None = None
    ) -> tuple[list[str], int]:
        """Returns the ids of the first documents that are found, and how many there are in all."""
        found, ids = self.look_up(home, indexed, texts), []
        for place, rows in found[:limit].group_by("place", maintain_order=True).agg("row").rows():
            ids += indexed.shards([place])[0].values_at("doc_id", rows)
        return ids, found.height

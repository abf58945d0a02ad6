"""Counting each document's copies in all crawls, for `mix.cluster_weights`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.store.files import fingerprint, opened, publishing
from elmod_assets.store.job import Job
from elmod_assets.store.keys import places_by_key
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import runs_of
from elmod_assets.store.shard import Shard

_DOCUMENTS_PER_TASK = 10_000_000
_ROW_GROUP = 20_000
_COUNTS = pl.Schema({"doc_id": pl.String, "copies": pl.UInt32})


def _count(shards: list[Shard], key_tables: dict[str, Path], path: Path) -> None:
    """Writes the counts sorted by the table that their survivor is in, so that each table finds its own."""
    survivors = pl.concat(shard.read("duplicate_of").drop_nulls() for shard in shards)
    counts = survivors.group_by(doc_id="duplicate_of").agg(copies=pl.len())
    counts = counts.with_columns(key=pl.col("doc_id").str.head(KEY_LENGTH))
    keys = counts["key"].unique().to_list()
    tables = [
        (key, f"{source}/{number}")
        for source, key_table in key_tables.items()
        for key, number in places_by_key(key_table, keys)
    ]
    counts = counts.join(pl.DataFrame(tables, {"key": pl.String, "table": pl.String}, orient="row"), "key")
    with publishing(path, flush=False) as file:
        counts.drop("key").sort("table").write_parquet(file, row_group_size=_ROW_GROUP)


@dataclass
class Copies:
    job: Job
    deduplicated: list[Manifest]
    key_tables: dict[str, Path]  # by crawl

    @property
    def digest(self) -> str:
        return fingerprint([manifest.shard_list for manifest in self.deduplicated])

    @cached_property
    def files(self) -> tuple[Path, ...]:
        """The workers write them when they are first asked for."""
        paths = list[Path]()
        for manifest in self.deduplicated:
            calls = []
            for shards in runs_of(manifest.shards(), _documents, _DOCUMENTS_PER_TASK):
                paths.append(self.job.shared_scratch / f"{len(paths)}.parquet")
                calls.append(partial(_count, shards, self.key_tables, paths[-1]))
            self.job.run(calls)
        return tuple(paths)


def _documents(shard: Shard) -> float:
    return shard.counts.get("in:deduplicate", 0)


def copies_in_table(files: Sequence[Path], table: str) -> pl.DataFrame:
    """Returns a row for each of the table's documents that has copies."""
    found = [pl.DataFrame(schema=_COUNTS)]
    for path in files:
        with opened(path) as file:
            rows = pq.read_table(file, columns=_COUNTS.names(), filters=[("table", "=", table)])
        found.append(pl.DataFrame(rows).cast(_COUNTS))
    return pl.concat(found).group_by("doc_id").sum()

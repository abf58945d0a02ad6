"""The one way to compute shards: map a function, skip the finished, publish, count."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.errors import BadFile
from elmod_assets.store.files import each, fingerprint, publishing, write_json
from elmod_assets.store.pool import Pool, worker_died
from elmod_assets.store.processes import Crashed
from elmod_assets.store.shard import PARQUET, Shard, digest_of, finished


class ShardWriter:
    """What a stage's function writes one shard through."""

    def __init__(self, stem: Path, schema: pl.Schema, stack: ExitStack) -> None:
        self.counts: Counter[str] = Counter()
        self.files: dict[str, Path] = {}
        self._stem, self._schema, self._stack = stem, schema, stack
        arrow_schema = pl.DataFrame(schema=schema).to_arrow().schema
        # Stored byte by byte, their zeros compress away.
        small_numbers = [
            f"{name}.list.element" for name, kind in schema.items() if kind == pl.List(pl.UInt32)
        ]
        self.parquet = pq.ParquetWriter(
            self.side(".parquet"),
            arrow_schema,
            use_byte_stream_split=small_numbers,
            use_dictionary=False,
            store_schema=False,
            **PARQUET,
        )

    def write(self, batch: pl.DataFrame) -> None:
        if batch.height:
            self.parquet.write_table(batch.select(self._schema.names()).cast(self._schema).to_arrow())

    def side(self, suffix: str) -> Path:
        """Where to write a file that belongs to this shard."""
        self.files[suffix] = self._stack.enter_context(publishing(self._stem.with_suffix(suffix)))
        return self.files[suffix]


Work = Callable[[ShardWriter], None]


@dataclass(frozen=True)
class Task:
    name: str
    inputs: Any  # all that the result depends on; it is hashed, with the stage's name and version
    work: Work
    careful: Work | None = None  # for work that its input can crash: a slower way, which survives that


@dataclass
class Mapped:
    shards: list[Shard] = field(default_factory=list)
    bad_files: dict[str, str] = field(default_factory=dict)  # name -> cause
    reused: int = 0


def _compute(work: Work, stem: Path, schema: pl.Schema) -> Shard | BadFile:
    started = time.process_time()
    try:
        with ExitStack() as stack:
            writer = ShardWriter(stem, schema, stack)
            with writer.parquet:
                work(writer)
            digest = digest_of(list(writer.files.values()))
            sizes = {suffix: path.stat().st_size for suffix, path in writer.files.items()}
    except BadFile as error:
        return error
    counts = {
        **writer.counts,
        "stored_bytes": sum(sizes.values()),
        "cpu_seconds": time.process_time() - started,
    }
    shard = Shard("", stem, digest, counts)
    write_json(shard.receipt, {"digest": digest, "counts": counts, "sizes": sizes})
    return shard


def map_shards(
    tasks: Sequence[Task],
    schema: pl.Schema,
    folder: Path,
    salt: Any,
    pool: Pool,
    progress: Callable[[int, int], None],
) -> Mapped:
    """One shard per task, in the tasks' order whatever the number of workers."""
    stems = [folder / fingerprint(salt, task.inputs) for task in tasks]
    by_stem = dict(zip(stems, tasks, strict=True))
    found = each(partial(finished, ""), list(by_stem), folder)
    results: dict[Path, Shard | BadFile] = {shard.stem: shard for shard in found if shard}
    mapped = Mapped(reused=len(results))
    for careful in (False, True):
        missing = [stem for stem in by_stem if stem not in results]
        works = [(careful and by_stem[stem].careful) or by_stem[stem].work for stem in missing]
        calls = [partial(_compute, work, stem, schema) for work, stem in zip(works, missing, strict=True)]
        for position, result in pool.attempts(calls, any(by_stem[stem].careful for stem in missing)):
            if not isinstance(result, Crashed):
                results[missing[position]] = result
                progress(len(results), len(by_stem))
            elif careful or not by_stem[missing[position]].careful:
                raise worker_died()
    for task, stem in zip(tasks, stems, strict=True):
        outcome = results[stem]
        if isinstance(outcome, BadFile):
            mapped.bad_files[task.name] = str(outcome)
        else:
            mapped.shards.append(replace(outcome, name=task.name))
    return mapped

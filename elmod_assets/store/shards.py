"""Shards, and the one way to compute them: map a function, skip the finished, publish, count."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.errors import BadFile
from elmod_assets.store.files import file_digest, fingerprint, publishing, read_json, write_json
from elmod_assets.store.pool import Pool


@dataclass(frozen=True)
class Shard:
    """A Parquet file, perhaps with side files. Its receipt, written last, says that it is whole."""

    name: str  # of the input file that it descends from
    stem: Path  # its folder and the fingerprint of what it was made from
    digest: str  # of what it holds; later stages depend on this alone
    counts: dict[str, float]

    @property
    def path(self) -> Path:
        return self.side(".parquet")

    def side(self, suffix: str) -> Path:
        return self.stem.with_suffix(suffix)

    def read(self, *columns: str) -> pl.DataFrame:
        return pl.read_parquet(self.path, columns=list(columns) or None, glob=False)

    def batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        """The batches as they were written, so memory does not grow with the shard."""
        with pq.ParquetFile(self.path) as file:
            for group in range(file.num_row_groups):
                yield pl.DataFrame(file.read_row_group(group, columns or None, use_threads=False))


class ShardWriter:
    """What a stage's function writes one shard through."""

    def __init__(self, stem: Path, schema: pl.Schema, stack: ExitStack) -> None:
        self.counts: Counter[str] = Counter()
        self.suffixes: list[str] = []
        self._stem, self._schema, self._stack = stem, schema, stack
        arrow_schema = pl.DataFrame(schema=schema).to_arrow().schema
        self._parquet = stack.enter_context(
            pq.ParquetWriter(
                self.side(".parquet"),
                arrow_schema,
                compression="zstd",
                use_dictionary=False,
                write_statistics=["doc_id"],
                store_schema=False,
            )
        )

    def write(self, batch: pl.DataFrame) -> None:
        if batch.height:
            self._parquet.write_table(batch.select(self._schema.names()).cast(self._schema).to_arrow())

    def side(self, suffix: str) -> Path:
        """Where to write a file that belongs to this shard."""
        self.suffixes.append(suffix)
        return self._stack.enter_context(publishing(self._stem.with_suffix(suffix)))


@dataclass(frozen=True)
class Task:
    name: str
    inputs: Any  # all that the result depends on; it is hashed, with the stage's name and version
    work: Callable[[ShardWriter], None]


@dataclass
class Mapped:
    shards: list[Shard] = field(default_factory=list)
    bad_files: dict[str, str] = field(default_factory=dict)  # name -> cause
    reused: int = 0


def _finished(name: str, stem: Path) -> Shard | None:
    try:
        receipt = read_json(stem.with_suffix(".json"))
        whole = all(
            stem.with_suffix(suffix).stat().st_size == size for suffix, size in receipt["sizes"].items()
        )
    except (FileNotFoundError, ValueError):
        return None
    return Shard(name, stem, receipt["digest"], receipt["counts"]) if whole else None


def _compute(task: Task, stem: Path, schema: pl.Schema) -> Shard | BadFile:
    started = time.process_time()
    try:
        with ExitStack() as stack:
            writer = ShardWriter(stem, schema, stack)
            task.work(writer)
    except BadFile as error:
        return error
    files = {suffix: stem.with_suffix(suffix) for suffix in writer.suffixes}
    digest = fingerprint([file_digest(path) for path in files.values()])
    shard = Shard(task.name, stem, digest, {**writer.counts, "cpu_seconds": time.process_time() - started})
    sizes = {suffix: path.stat().st_size for suffix, path in files.items()}
    write_json(stem.with_suffix(".json"), {"digest": digest, "counts": shard.counts, "sizes": sizes})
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
    results: dict[Path, Shard | BadFile] = {}
    missing: dict[Path, Task] = {}
    for task, stem in zip(tasks, stems, strict=True):
        if shard := _finished(task.name, stem):
            results[stem] = shard
        else:
            missing[stem] = task
    mapped, order = Mapped(reused=len(results)), list(missing)
    calls = [partial(_compute, task, stem, schema) for stem, task in missing.items()]
    for position, result in pool.run(calls):
        results[order[position]] = result
        progress(len(results), mapped.reused + len(calls))
    for task, stem in zip(tasks, stems, strict=True):
        outcome = results[stem]
        if isinstance(outcome, BadFile):
            mapped.bad_files[task.name] = str(outcome)
        else:
            mapped.shards.append(replace(outcome, name=task.name))
    return mapped


def stored_shards(folder: Path) -> Iterator[Shard]:
    """Every shard in a stage's folder, whatever recipe it was made for. Their names are not known."""
    for path in sorted(folder.glob("[!.]*.parquet")):
        receipt = path.with_suffix(".json")
        yield Shard("", path.with_suffix(""), read_json(receipt)["digest"] if receipt.exists() else "", {})


def entomb(shard: Shard) -> None:
    """Says that a takedown has changed the files. The digest stays, so nothing downstream is rebuilt."""
    if (path := shard.side(".json")).exists():
        receipt = read_json(path)
        sizes = {suffix: shard.side(suffix).stat().st_size for suffix in receipt["sizes"]}
        write_json(path, receipt | {"sizes": sizes, "tombstone": True})

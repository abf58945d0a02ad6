"""The one way to compute shards: map a function, skip the finished, publish, count."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl
import pyarrow.parquet as pq
import xxhash

from elmod_assets.errors import BadFile
from elmod_assets.store.files import each, fingerprint, publishing, stream_digest
from elmod_assets.store.pool import Pool, worker_died
from elmod_assets.store.processes import Crashed
from elmod_assets.store.shard import PARQUET, Piece, Shard, finished, write_receipt

HandsOn = Callable[[pl.DataFrame], pl.DataFrame]  # from a batch, what later stages read of it
Incomplete = Callable[[Mapping[str, float]], int]  # by a shard's counts, how much of it deserves another try


class ShardWriter:
    """What a stage's function writes one shard through."""

    def __init__(self, stem: Path, schema: pl.Schema, hands_on: HandsOn | None, stack: ExitStack) -> None:
        self.counts: Counter[str] = Counter()
        self.pieces: list[Piece] = []
        self.files: dict[str, BinaryIO] = {}
        self.handed_on = xxhash.xxh3_128()
        self._stem, self._schema, self._hands_on, self._stack = stem, schema, hands_on, stack
        # Stored byte by byte, their zeros compress away.
        small_numbers = [
            f"{name}.list.element" for name, kind in schema.items() if kind == pl.List(pl.UInt32)
        ]
        self.parquet = pq.ParquetWriter(
            self.side(".parquet"),
            pl.DataFrame(schema=schema).to_arrow().schema,
            use_byte_stream_split=small_numbers,
            use_dictionary=False,
            store_schema=False,
            **PARQUET,
        )

    def write(self, batch: pl.DataFrame) -> None:
        if batch.height:
            batch = batch.select(self._schema.names()).cast(self._schema)
            self.parquet.write_table(batch.to_arrow())
            if self._hands_on:
                self.handed_on.update(self._hands_on(batch).write_ndjson().encode())

    def side(self, suffix: str) -> BinaryIO:
        """Opens a further file that belongs to this shard."""
        self.files[suffix] = self._stack.enter_context(publishing(self._stem.with_suffix(suffix)))
        return self.files[suffix]


ShardFunction = Callable[[ShardWriter], None]


@dataclass(frozen=True)
class Task:
    name: str
    inputs: Any  # all that the result depends on; it is hashed, with the stage's name and version
    work: ShardFunction


@dataclass
class Mapped:
    shards: list[Shard] = field(default_factory=list)
    bad_files: dict[str, str] = field(default_factory=dict)  # name -> cause
    reused: int = 0


def runs_of[T](items: Iterable[T], size: Callable[[T], float], room: float) -> Iterator[list[T]]:
    """Yields lists of neighbours whose sizes add up to at most `room`. A larger item stands alone."""
    run, total = list[T](), 0.0
    for item in items:
        if run and total + size(item) > room:
            yield run
            run, total = [], 0
        run.append(item)
        total += size(item)
    if run:
        yield run


def write_shard(work: ShardFunction, stem: Path, schema: pl.Schema, hands_on: HandsOn | None = None) -> Shard:
    started, sizes, digests = time.process_time(), {}, []
    with ExitStack() as stack:
        writer = ShardWriter(stem, schema, hands_on, stack)
        with writer.parquet:
            work(writer)
        for suffix, file in writer.files.items():
            sizes[suffix] = file.tell()
            file.seek(0)
            digests.append(stream_digest(file))
    checksum, counts = fingerprint(digests), dict[str, float](writer.counts)
    counts["stored_bytes"] = sum(sizes.values())
    counts["cpu_seconds"] = counts.get("cpu_seconds", 0) + time.process_time() - started
    digest = writer.handed_on.hexdigest()[:24] if hands_on else checksum
    shard = Shard("", stem, digest, counts, tuple(writer.pieces))
    write_receipt(shard, sizes, checksum)
    return shard


def _compute(work: ShardFunction, stem: Path, schema: pl.Schema, hands_on: HandsOn | None) -> Shard | BadFile:
    try:
        return write_shard(work, stem, schema, hands_on)
    except BadFile as error:
        return error


def stored_shard(incomplete: Incomplete | None, stem: Path) -> tuple[Path, Shard | None]:
    """Returns the shard's address, and the shard if it is stored.

    A stored shard never changes, so the next try for an incomplete one gets a new address.
    """
    while (shard := finished("", stem)) and incomplete and incomplete(shard.counts):
        stem = stem.with_name(fingerprint(stem.name))
    return stem, shard


def map_shards(
    tasks: Sequence[Task],
    schema: pl.Schema,
    folder: Path,
    salt: Any,
    pool: Pool,
    progress: Callable[[int, int], None],
    hands_on: HandsOn | None = None,
    incomplete: Incomplete | None = None,
) -> Mapped:
    """One shard per task, in the tasks' order whatever the number of workers."""
    first_stems = [folder / fingerprint(salt, task.inputs) for task in tasks]
    found = each(partial(stored_shard, incomplete), first_stems, folder)
    works = {stem: task.work for (stem, _), task in zip(found, tasks, strict=True)}
    results: dict[Path, Shard | BadFile] = {stem: shard for stem, shard in found if shard}
    mapped, missing = Mapped(reused=len(results)), [stem for stem in works if stem not in results]
    calls = [partial(_compute, works[stem], stem, schema, hands_on) for stem in missing]
    for position, result in pool.attempts(calls):
        if isinstance(result, Crashed):
            raise worker_died()
        results[missing[position]] = result
        progress(len(results), len(works))
    for task, (stem, _) in zip(tasks, found, strict=True):
        outcome = results[stem]
        if isinstance(outcome, BadFile):
            mapped.bad_files[task.name] = str(outcome)
        else:
            mapped.shards.append(replace(outcome, name=task.name))
    return mapped

"""Handing a table from one set of tasks to the next, through files in the store.

Polars splits each task's result into partitions, which go into one file. The next task reads its partition
of each file with one request. The driver learns only where the partitions begin.
"""

import io
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from elmod_assets.store.files import each, publishing, read_range
from elmod_assets.text.words import Positions

MOST_TASKS = 256  # of one step, unless memory asks for more. The number of reads is its square.
_BYTES_PER_ROW = 160  # that a task needs for a key, with the copies that sorting and partitioning make
_SMALLEST_TASK = 1 << 20  # rows; less work is not worth a task of its own

# A task. Its result has a column `partition` with the number of the task that is to get each row,
# unless there is only one.
Call = Callable[[], pl.DataFrame]


def with_partition(rows: pl.DataFrame, partitions: Positions) -> pl.DataFrame:
    return rows.hstack([pl.Series("partition", partitions)])


@dataclass(frozen=True)
class Partition:
    """The rows for one task: a range of bytes in each of the files."""

    schema: pl.Schema
    paths: list[Path]
    starts: Positions
    ends: Positions

    @property
    def is_empty(self) -> bool:
        return not (self.ends > self.starts).any()

    def read(self) -> pl.DataFrame:
        """Returns the rows, in the order of the tasks that wrote them."""
        files = np.flatnonzero(self.ends > self.starts).tolist()
        if not files:
            return pl.DataFrame(schema=self.schema)
        return pl.concat(each(self._read_from, files, self.paths[0]), rechunk=True)

    def _read_from(self, file: int) -> pl.DataFrame:
        content = read_range(self.paths[file], int(self.starts[file]), int(self.ends[file]))
        return pl.read_ipc_stream(io.BytesIO(content))


def _write(call: Call, schema: pl.Schema, partitions: int, path: Path) -> Positions:
    """Runs a task and stores its result. Returns where each partition begins, and where the last ends."""
    sizes = np.zeros(partitions, np.int64)
    if (result := call()).height:
        columns = [result[name].cast(kind) for name, kind in schema.items()]
        if partitions == 1:
            by_number = {(0,): pl.DataFrame(columns)}
        else:
            rows = pl.DataFrame([result["partition"], *columns])
            by_number = rows.partition_by("partition", as_dict=True, include_key=False)
        with publishing(path, flush=False) as file:
            for (number,), rows in sorted(by_number.items()):
                sizes[number] = file.write(rows.write_ipc_stream(None).getbuffer())
    return np.append(0, sizes.cumsum())


def _partitions(
    schema: pl.Schema, count: int, paths: list[Path], offsets: list[Positions]
) -> list[Partition]:
    table = np.array(offsets, np.int64).reshape(len(paths), count + 1)
    return [Partition(schema, paths, table[:, number], table[:, number + 1]) for number in range(count)]


@dataclass(frozen=True)
class Exchange:
    run: Callable[[Sequence[Callable[[], Any]]], list[Any]]  # on the workers
    folder: Path
    memory_mb: int  # of one task

    def rows_per_task(self, rows: int) -> int:
        """Returns how many of this many keys one task should take."""
        return min((self.memory_mb << 20) // _BYTES_PER_ROW, max(_SMALLEST_TASK, rows // MOST_TASKS))

    def shuffle(self, calls: Sequence[Call], schema: pl.Schema, partitions: int) -> list[Partition]:
        """Runs the tasks, and returns the partitions of all their results together."""
        paths, offsets = self._store(calls, schema, [partitions] * len(calls))
        return _partitions(schema, partitions, paths, offsets)

    def split(self, calls: Sequence[Call], schema: pl.Schema, partitions: list[int]) -> list[Partition]:
        """Runs the tasks, each with its own number of partitions. Returns all of those, task by task."""
        paths, offsets = self._store(calls, schema, partitions)
        return [
            partition
            for count, path, own in zip(partitions, paths, offsets, strict=True)
            for partition in _partitions(schema, count, [path], [own])
        ]

    def _store(
        self, calls: Sequence[Call], schema: pl.Schema, partitions: list[int]
    ) -> tuple[list[Path], list[Positions]]:
        # New names each time, since workers of a run that was killed may still be writing to theirs.
        paths = [self.folder / uuid.uuid4().hex for _ in calls]
        tasks = zip(calls, partitions, paths, strict=True)
        return paths, self.run([partial(_write, call, schema, count, path) for call, count, path in tasks])

"""The token stream: an order over files of tokens, which can be read from any position.

An entry of the order is a run: some neighbouring rows of a table of documents. The order of a run's
documents is computed when it is read. A small stream, such as that for fine-tuning, lists single documents.
"""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# `length` is the tokens that are taken of the run. With a `seed` of 0, its documents keep the table's order.
RUN_ENTRY = np.dtype(
    [
        ("position", "<i8"),
        ("length", "<i8"),
        ("table", "<i4"),
        ("first_row", "<i4"),
        ("rows", "<i4"),
        ("seed", "<u4"),
    ]
)
DOCUMENT_ENTRY = np.dtype([("position", "<i8"), ("file", "<i4"), ("start", "<i8"), ("length", "<i4")])
# `file` is the name of a file of tokens, as the bytes of its hexadecimal digits.
TABLE_ROW = np.dtype([("file", "V12"), ("start", "<i8"), ("length", "<i4")])
# A file of tokens says by its suffix how wide they are.
TOKEN_TYPES: dict[str, np.dtype] = {".bin": np.dtype("<u2"), ".bin32": np.dtype("<u4")}
_REQUESTS_AT_ONCE = 32
_GOLDEN_RATIO = 0.6180339887498949


def token_suffix(vocab_size: int) -> str:
    return ".bin" if vocab_size <= 1 << 16 else ".bin32"


class ByteRange(NamedTuple):
    path: str  # relative to the stream's root
    start: int
    end: int


class Run(NamedTuple):
    """The documents of one entry, in the order of the stream. The last may be cut short."""

    rows: np.ndarray  # of the table
    positions: np.ndarray
    lengths: np.ndarray
    documents: np.ndarray  # those rows themselves

    def only(self, wanted: np.ndarray) -> Run:
        return Run(*(column[wanted] for column in self))

    def between(self, start: int, end: int) -> Run:
        """Returns the documents that have a token in this range of the stream."""
        return self.only((self.positions < end) & (self.positions + self.lengths > start))


def _shuffled(count: int, seed: int) -> np.ndarray:
    """A permutation by SplitMix64. NumPy's own could change with a release, and a stored mix with it."""
    keys = (np.arange(count, dtype=np.uint64) + np.uint64(seed << 32)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return np.argsort(keys ^ (keys >> np.uint64(31)))


@dataclass(frozen=True)
class Stream:
    order: str  # a NumPy file of entries
    # A JSON list. For runs, each table's `path`, and the `folder` and `suffix` of its files of tokens.
    # For single documents, the paths of those files.
    files: str
    root: str  # which the paths are relative to: a folder, or a place in a bucket

    @cached_property
    def entries(self) -> np.ndarray:
        return np.load(self.order, mmap_mode="r")

    @cached_property
    def file_list(self) -> list[Any]:
        return json.loads(Path(self.files).read_bytes())

    @property
    def has_runs(self) -> bool:
        return self.entries.dtype == RUN_ENTRY

    @cached_property
    def _type(self) -> np.dtype:
        first = self.file_list[0]
        return TOKEN_TYPES[first["suffix"] if self.has_runs else Path(first).suffix]

    def entries_between(self, start: int, end: int) -> range:
        """Returns the numbers of the entries that have a token in this range."""
        positions = self.entries["position"]  # np.searchsorted would first copy them all out of the file
        return range(bisect_right(positions, start) - 1, bisect_right(positions, end - 1))

    def _fetch(self, ranges: list[ByteRange]) -> bytes:
        paths = [f"{self.root}/{own.path}" for own in ranges]
        if "://" in self.root:
            import fsspec

            bucket = fsspec.url_to_fs(self.root)[0]
            starts, ends = [own.start for own in ranges], [own.end for own in ranges]
            return b"".join(bucket.cat_ranges(paths, starts, ends, on_error="raise"))
        return b"".join(
            np.fromfile(path, np.uint8, own.end - own.start, offset=own.start)
            for path, own in zip(paths, ranges, strict=True)
        )

    def run(self, entry: int) -> Run:
        position, length, table, first_row, rows, seed = self.entries[entry].item()
        first_byte, size = first_row * TABLE_ROW.itemsize, rows * TABLE_ROW.itemsize
        stored = self._fetch([ByteRange(self.file_list[table]["path"], first_byte, first_byte + size)])
        order = _shuffled(rows, seed) if seed else np.arange(rows)
        documents = np.frombuffer(stored, TABLE_ROW)[order]
        offsets = documents["length"].cumsum(dtype=np.int64) - documents["length"]
        lengths = np.minimum(documents["length"], length - offsets)
        return Run(first_row + order, position + offsets, lengths, documents).only(lengths > 0)

    def _documents(self, start: int, end: int) -> Iterator[tuple[str, int, int, int]]:
        """Yields each one's file, where it starts in the file and in the stream, and its length."""
        for entry in self.entries_between(start, end):
            if not self.has_runs:
                position, file, offset, length = self.entries[entry].item()
                yield self.file_list[file], offset, position, length
                continue
            run, table = self.run(entry).between(start, end), self.file_list[self.entries[entry]["table"]]
            for (file, offset, _), position, length in zip(
                run.documents.tolist(), run.positions.tolist(), run.lengths.tolist(), strict=True
            ):
                yield f"{table['folder']}/{file.hex()}{table['suffix']}", offset, position, length

    def _ranges(self, start: int, count: int) -> list[ByteRange]:
        ranges, end, width = [], start + count, self._type.itemsize
        for path, offset, position, length in self._documents(start, end):
            first, last = max(start - position, 0), min(end - position, length)
            ranges.append(ByteRange(path, width * (offset + first), width * (offset + last)))
        return ranges

    def rows(self, positions: list[int], count: int) -> np.ndarray:
        """Reads `count` tokens from each position. From a bucket, they are fetched side by side."""
        if "://" in self.root:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                ranges = list(threads.map(self._ranges, positions, [count] * len(positions)))
        else:
            ranges = [self._ranges(position, count) for position in positions]
        tokens = np.frombuffer(self._fetch([piece for own in ranges for piece in own]), self._type)
        return tokens.astype(np.int64).reshape(len(positions), count)

    def read(self, position: int, count: int) -> np.ndarray:
        return self.rows([position], count)[0]


@dataclass(frozen=True)
class Steps:
    """How a range of the stream is cut into optimizer steps. The number of ranks plays no part."""

    start: int
    tokens: int
    sequences: int  # per step
    context: int

    @property
    def count(self) -> int:
        return max(0, self.tokens - 1) // (self.sequences * self.context)

    def positions(self, step: int) -> list[int]:
        """Where the sequences of a step begin, counting steps from 0. Each is `context` + 1 tokens long.

        They are strided over the whole range, or one long document would fill a batch.
        """
        total = self.count * self.sequences
        stride = next(
            s for s in range(max(1, int(total * _GOLDEN_RATIO)), 2 * total) if math.gcd(s, total) == 1
        )
        numbers = range(step * self.sequences, (step + 1) * self.sequences)
        return [self.start + number * stride % total * self.context for number in numbers]

"""The token stream: an order over files of tokens, which can be read from any position."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

ENTRY = np.dtype([("position", "<i8"), ("file", "<i4"), ("start", "<i8"), ("length", "<i4")])
# A file of tokens says by its suffix how wide they are.
TOKEN_TYPES: dict[str, np.dtype] = {".bin": np.dtype("<u2"), ".bin32": np.dtype("<u4")}
_GOLDEN_RATIO = 0.6180339887498949


def token_suffix(vocab_size: int) -> str:
    return ".bin" if vocab_size <= 1 << 16 else ".bin32"


@dataclass(frozen=True)
class Stream:
    order: str  # a NumPy file of entries
    files: str  # a JSON list of paths
    root: str  # which they are relative to: a folder, or a place in a bucket

    @cached_property
    def _entries(self) -> np.ndarray:
        return np.load(self.order, mmap_mode="r")

    @cached_property
    def _paths(self) -> list[str]:
        return json.loads(Path(self.files).read_bytes())

    @cached_property
    def _type(self) -> np.dtype:
        return TOKEN_TYPES[Path(self._paths[0]).suffix]

    def entry_at(self, position: int) -> int:
        # np.searchsorted would first copy the whole column out of the file.
        low, high = 0, len(self._entries)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self._entries[middle]["position"] <= position else (low, middle)
        return low

    def _ranges(self, position: int, count: int) -> Iterator[tuple[str, int, int]]:
        at, end, width = self.entry_at(position), position + count, self._type.itemsize
        while position < end:
            begins, file, start, length = self._entries[at].item()
            size, offset = min(end, begins + length) - position, start + position - begins
            yield f"{self.root}/{self._paths[file]}", width * offset, width * (offset + size)
            position, at = position + size, at + 1

    def rows(self, positions: list[int], count: int) -> np.ndarray:
        """`count` tokens from each position. From a bucket, all their pieces are fetched at once."""
        ranges = [piece for position in positions for piece in self._ranges(position, count)]
        if "://" in self.root:
            import fsspec

            bucket = fsspec.url_to_fs(self.root)[0]
            pieces = bucket.cat_ranges(*map(list, zip(*ranges, strict=True)), on_error="raise")
        else:
            pieces = [np.fromfile(path, np.uint8, end - start, offset=start) for path, start, end in ranges]
        return np.frombuffer(b"".join(pieces), self._type).astype(np.int64).reshape(len(positions), count)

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

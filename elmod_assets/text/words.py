"""Words as 64-bit hashes: what stop words, profanity, MinHash, decontamination and the scorer compare.

A word is a run of letters and digits in lower case, with ß read as ss. Its hash is FNV-1a over its
code points. Stored signatures and scorers depend on both definitions.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Positions = NDArray[np.int64]
Bytes = NDArray[np.uint8]
FNV_START, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_STEP = np.uint64(0x9E3779B97F4A7C15)  # the base of the rolling hash of n-grams
_SHARP_S, _CAPITAL_SHARP_S, _S = map(ord, "ßẞs")


def utf8(texts: pl.Series) -> tuple[Bytes, Positions]:
    """Returns the bytes of all texts, and where each begins, for compiled loops to walk."""
    array = texts.fill_null("").rechunk().to_arrow().cast(pa.large_string())
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8), starts.copy()


@njit(cache=True, inline="always")
def next_character(data: Bytes, at: int) -> tuple[int, int]:
    """Returns the code point at a byte position, and the position after it."""
    first = np.int64(data[at])
    if first < 0x80:
        return first, at + 1  # type: ignore[return-value]
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    point = first & (0x7F >> size)
    for step in range(1, size):
        point = (point << 6) | (data[at + step] & 0x3F)
    return point, at + size  # type: ignore[return-value]


@njit(cache=True, inline="always")
def mix(value: np.uint64) -> np.uint64:
    """MurmurHash3's 64-bit finalizer."""
    value = (value ^ (value >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    value = (value ^ (value >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
    return value ^ (value >> np.uint64(33))


def _folding() -> NDArray[np.int32]:
    """Returns each Latin, Greek or Cyrillic character in lower case, or 0 if it is no part of a word."""
    return np.array([ord(c.lower()[0]) if c.isalnum() else 0 for c in map(chr, range(0x530))], np.int32)


_FOLDED = _folding()


@njit(cache=True)
def _hash_words(data: Bytes, starts: Positions, folded: NDArray[np.int32]) -> tuple[Hashes, Positions]:
    hashes = np.empty((starts[-1] - starts[0] + len(starts)) // 2 + 1, np.uint64)
    bounds = np.zeros(len(starts), np.int64)
    count = 0
    for text in range(len(starts) - 1):
        at, end, value = starts[text], starts[text + 1], FNV_START
        while at < end:
            point, at = next_character(data, at)
            if point < len(folded):
                point = folded[point]
            elif point == _CAPITAL_SHARP_S:
                point = _SHARP_S
            elif 0x2000 <= point < 0x3040 or 0xFE00 <= point < 0xFE70 or point >= 0xFFF0:
                point = 0  # punctuation, symbols and emoji
            if point == _SHARP_S:  # the first s is hashed here, and the second below
                point, value = _S, (value ^ np.uint64(_S)) * FNV_PRIME
            if point:
                value = (value ^ np.uint64(point)) * FNV_PRIME
            elif value != FNV_START:
                hashes[count], value = value, FNV_START
                count += 1
        if value != FNV_START:
            hashes[count] = value
            count += 1
        bounds[text + 1] = count
    return hashes[:count], bounds


@njit(cache=True)
def _ngrams(hashes: Hashes, bounds: Positions, n: int, whole_if_short: bool) -> tuple[Hashes, Positions]:
    grams, gram_bounds = np.empty(len(hashes), np.uint64), np.zeros(len(bounds), np.int64)
    count = 0
    for text in range(len(bounds) - 1):
        first, end = bounds[text], bounds[text + 1]
        size = max(1, min(n, end - first)) if whole_if_short else n
        leaving, value = _STEP ** np.uint64(size), np.uint64(0)
        for at in range(first, end):
            value = value * _STEP + hashes[at]
            if at - size >= first:
                value -= hashes[at - size] * leaving
            if at - first + 1 >= size:
                grams[count] = mix(value)
                count += 1
        gram_bounds[text + 1] = count
    return grams[:count], gram_bounds


@njit(cache=True)
def _positions_in(hashes: Hashes, wanted: Hashes) -> Positions:
    # Most words are not wanted, and a table of bits says so without a search.
    bits = 1 << max(16, min(28, int(np.log2(len(wanted) + 1)) + 5))
    possible = np.zeros(bits >> 3, np.uint8)
    for value in wanted:
        bit = np.int64(value >> np.uint64(20)) & (bits - 1)
        possible[bit >> 3] |= 1 << (bit & 7)
    found = np.full(len(hashes), -1, np.int64)
    for at, value in enumerate(hashes):
        bit = np.int64(value >> np.uint64(20)) & (bits - 1)
        if possible[bit >> 3] & (1 << (bit & 7)):
            place = np.searchsorted(wanted, value)
            if place < len(wanted) and wanted[place] == value:
                found[at] = place
    return found


@dataclass(frozen=True)
class Words:
    """The words, or n-grams, of a batch of texts. Text i has hashes[bounds[i]:bounds[i + 1]]."""

    hashes: Hashes
    bounds: Positions

    @classmethod
    def of(cls, texts: pl.Series | Iterable[str]) -> Self:
        series = texts if isinstance(texts, pl.Series) else pl.Series(list(texts), dtype=pl.String)
        return cls(*_hash_words(*utf8(series), _FOLDED))

    @property
    def lengths(self) -> Positions:
        return np.diff(self.bounds)

    @property
    def owners(self) -> Positions:
        """For each hash, the position of the text that it belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def ngrams(self, n: int, whole_if_short: bool = False) -> Self:
        """Returns the hashes of each text's n-grams. With `whole_if_short`, a shorter text is one n-gram."""
        return type(self)(*_ngrams(self.hashes, self.bounds, n, whole_if_short))

    def positions_in(self, wanted: Hashes) -> Positions:
        """Returns for each hash its first place in the sorted array `wanted`, or -1."""
        return _positions_in(self.hashes, wanted)

    def count(self, wanted: Hashes) -> Positions:
        """Returns for each text how many of its hashes are in the sorted array `wanted`."""
        return np.diff(np.searchsorted(np.flatnonzero(self.positions_in(wanted) >= 0), self.bounds))

"""Passages without their text. A document is a row of segments, and a passage a run of them.

A segment ends with a line or a sentence, or at about one word in 64 that its neighbours choose, so equal
passages fall into equal segments wherever they stand.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text.words import FNV_PRIME, FNV_START, Bytes, Hashes, Positions, mix, utf8

Column = NDArray[np.uint32]
_SENTENCE_ENDS = np.frombuffer(b".!?:", np.uint8)


class Segments(NamedTuple):
    """Of a batch. Document i has those from bounds[i] to bounds[i + 1]."""

    bounds: Positions
    hashes: Column
    characters: Column  # with the white space before it
    bytes: Column  # counting one space for each word
    words: Column


@njit(cache=True)
def _split(data: Bytes, starts: Positions, sentence_ends: Bytes) -> tuple[Positions, Column]:
    table = np.empty(((starts[-1] - starts[0] + len(starts)) // 2 + 1, 4), np.uint32)
    bounds, count = np.zeros(len(starts), np.int64), 0
    for doc in range(len(starts) - 1):
        stop = starts[doc + 1]
        word = before = value = FNV_START
        characters = size = words = last = 0
        for at in range(starts[doc], stop + 1):
            byte = data[at] if at < stop else 10
            if byte > 32:
                word, last = (word ^ np.uint64(byte)) * FNV_PRIME, byte
                size += 1
                characters += byte & 0xC0 != 0x80
                continue
            ends = byte == 10
            if last:
                ends |= mix(word + before * FNV_PRIME) & np.uint64(63) == 0
                for mark in sentence_ends:
                    ends |= last == mark
                value, before, word, last = mix(value ^ word), word, FNV_START, 0
                size, words = size + 1, words + 1
            if ends and words:
                row = table[count]
                row[0], row[1], row[2], row[3] = np.uint32(value), characters, size, words
                before = value = FNV_START
                characters = size = words = 0
                count += 1
            characters += 1
        bounds[doc + 1] = count
    return bounds, table[:count]


def split(texts: pl.Series) -> Segments:
    bounds, table = _split(*utf8(texts), _SENTENCE_ENDS)
    return Segments(bounds, *np.ascontiguousarray(table.T))


class Windows(NamedTuple):
    """The shortest runs of segments that are long enough, from each segment on and up to each."""

    keys: Hashes
    docs: Positions
    firsts: Positions
    ends: Positions


@njit(cache=True)
def _windows(bounds: Positions, hashes: Column, sizes: Column, min_bytes: int) -> tuple[Hashes, Positions]:
    keys, places = np.empty(2 * len(hashes), np.uint64), np.empty((3, 2 * len(hashes)), np.int64)
    count = 0
    for doc in range(len(bounds) - 1):
        first, size = bounds[doc], -1  # the last word has no space after it
        for last in range(bounds[doc], bounds[doc + 1]):
            size += sizes[last]
            grown = size >= min_bytes
            start = first - 1  # with nothing new to start from, the window up to here begins one earlier
            while size >= min_bytes:
                size -= sizes[first]
                first += 1
            for begin in range(start + 1 if grown else start, first):
                if begin >= bounds[doc]:
                    key = FNV_START
                    for value in hashes[begin : last + 1]:
                        key = mix(key ^ np.uint64(value))
                    keys[count] = key
                    places[0, count], places[1, count], places[2, count] = doc, begin, last + 1
                    count += 1
    return keys[:count], places[:, :count]


def windows(segments: Segments, min_bytes: int) -> Windows:
    keys, places = _windows(segments.bounds, segments.hashes, segments.bytes, min_bytes)
    return Windows(keys, *places)

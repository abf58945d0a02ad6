"""A text's traits: its words, their parts, and the shapes of runs of words and signs.

"Topseller 48,95 € mehr" has the shape "capitalized, number, comma, number, €, small". Traits are hashed
into buckets and counted for each word, so the numbers do not grow with a text's length. Line breaks and
Markdown's marks are no traits, since data sets differ in them more than good and bad text do.
The bundled junk filter and the starter scorer depend on all definitions here.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text.words import FNV_PRIME, FNV_START, Bytes, Positions, next_character, utf8

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

# Each family of traits has its own buckets.
FAMILIES = WORD, WORD_PART, GRAMMAR, SHAPE = range(4)
_FAMILY_BITS = 17
FAMILY_BUCKETS = 1 << _FAMILY_BITS
BUCKETS = len(FAMILIES) * FAMILY_BUCKETS

_WINDOW_BYTES = 500  # within a window, each repeat of a trait counts less
_MOST_WINDOWS = 12  # of a longer text, this many are read at even distances
_MOST_WINDOW_BYTES = 2 * _WINDOW_BYTES
_MOST_WINDOW_TRAITS = 8 * _MOST_WINDOW_BYTES
_WEIGHT_OF_REPEAT = np.diff(1 + np.log(np.arange(1, _MOST_WINDOW_TRAITS + 2)), prepend=0).astype(np.float32)
_FUNCTION_WORD_LETTERS = 4
_TEXTS_AT_ONCE = 16

_GAP, _SIGN, _DIGIT, _SMALL, _CAPITAL = range(5)
# A sign's shape is its code point. These lie below all signs.
_NUMBER, _SHORT, _LONG, _CAPITALIZED, _ALL_CAPITALS = range(1, 6)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def _kind(character: str) -> int:
    if character.isalpha():
        return _CAPITAL if character.isupper() else _SMALL
    if character.isspace() or not character.isprintable() or character in "#*_`\\<>":
        return _GAP
    return _DIGIT if character.isdigit() else _SIGN


_CHARACTERS = [chr(point) for point in range(0x2100)]  # up to the currency signs; all later ones are signs
_KINDS = np.array([_kind(character) for character in _CHARACTERS], np.uint8)
_LOWERED = np.array([ord(character.lower()[0]) for character in _CHARACTERS], np.uint64)
_WORD_EDGE = np.uint64(ord(" "))
_SHARP_S, _S = np.uint64(ord("ß")), np.uint64(ord("s"))


@njit(cache=True, inline="always")
def _joined(first: np.uint64, second: np.uint64) -> np.uint64:
    """Returns the hash `first`, extended by `second`."""
    return (first ^ np.uint64(second)) * FNV_PRIME


@njit(cache=True, inline="always")
def _add(buckets: NDArray[np.int32], count: int, family: int, value: np.uint64) -> int:
    """Appends the bucket of a trait's hash, and returns the new count."""
    buckets[count] = family * FAMILY_BUCKETS + np.int64((value * _SPREAD) >> np.uint64(64 - _FAMILY_BITS))
    return count + 1


@njit(cache=True)
def _read_window(data: Bytes, at: int, end: int, buckets: NDArray[np.int32], count: int) -> tuple[int, int]:
    """Appends to `buckets`. Returns their new count, and the number of words and signs that it read."""
    tokens = 0
    last_grammar = FNV_START
    last_one = last_two = last_three = FNV_START  # hashes of the last shapes
    while at < end:
        point, at = next_character(data, at)
        kind = _KINDS[point] if point < len(_KINDS) else _SIGN
        if kind == _GAP:
            continue
        shape = grammar = np.uint64(point)
        if kind != _SIGN:
            first_kind, word, letter = kind, FNV_START, _S
            recent = _WORD_EDGE  # the last four letters, in 16 bits each
            length = capitals = 0
            while kind >= _DIGIT:
                letter = _LOWERED[point]
                if kind == _CAPITAL:
                    capitals += 1
                for _ in range(2 if letter == _SHARP_S else 1):  # as the Swiss write it
                    letter = _S if letter == _SHARP_S else letter
                    word, recent = _joined(word, letter), (recent << np.uint64(16)) | letter
                    length += 1
                    if length >= 3 and first_kind != _DIGIT:
                        count = _add(buckets, count, WORD_PART, _joined(FNV_START, recent))
                point, after = next_character(data, at) if at < end else (32, at)
                kind = _KINDS[point] if point < len(_KINDS) else _SIGN
                at = after if kind >= _DIGIT else at
            if first_kind == _DIGIT:
                shape = grammar = np.uint64(_NUMBER)
            elif capitals == 0:
                shape = np.uint64(_SHORT if length < _FUNCTION_WORD_LETTERS else _LONG)
                grammar = word if length <= _FUNCTION_WORD_LETTERS else _joined(shape, letter)
            else:
                shape = np.uint64(_ALL_CAPITALS if capitals == length else _CAPITALIZED)
                grammar = _joined(word, shape) if length < _FUNCTION_WORD_LETTERS else shape
            if first_kind != _DIGIT:
                count = _add(buckets, count, WORD, word)
                ending = (recent << np.uint64(16)) | _WORD_EDGE
                count = _add(buckets, count, WORD_PART, _joined(FNV_START, ending))
        tokens += 1
        count = _add(buckets, count, GRAMMAR, _joined(last_grammar, grammar))
        last_grammar = _joined(FNV_START, grammar)
        count = _add(buckets, count, GRAMMAR, last_grammar)
        count = _add(buckets, count, SHAPE, _joined(last_three, shape))
        last_three, last_two = _joined(last_two, shape), _joined(last_one, shape)
        last_one = _joined(FNV_START, shape)
        count = _add(buckets, count, SHAPE, last_three)
        count = _add(buckets, count, SHAPE, last_two)
    return count, tokens


@njit(cache=True)
def _word_start(data: Bytes, at: int, end: int) -> int:
    """Returns the next gap if one is near, and otherwise the start of the next character."""
    for gap in range(at, min(end, at + 40)):
        if data[gap] <= 32:
            return gap
    while at < end and data[at] & 0xC0 == 0x80:
        at += 1
    return at


@njit(cache=True)
def _read(data: Bytes, starts: Positions) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int32]]:
    """Returns the texts' traits as the values, columns and row bounds of a sparse matrix."""
    room = (len(starts) - 1) * _MOST_WINDOWS * _MOST_WINDOW_TRAITS
    buckets, values = np.empty(room, np.int32), np.empty(room, np.float32)
    bounds, seen, count = np.zeros(len(starts), np.int32), np.zeros(BUCKETS, np.uint16), 0
    for text in range(len(starts) - 1):
        start, end, tokens = starts[text], starts[text + 1], 0
        windows = max(1, round((end - start) / _WINDOW_BYTES))
        read = min(windows, _MOST_WINDOWS)  # of equal parts of the text, it takes the middle window of each
        for number in range(read):
            window, first = (2 * number + 1) * windows // (2 * read), count
            at = _word_start(data, start + window * (end - start) // windows, end) if window else start
            stop = _word_start(data, start + (window + 1) * (end - start) // windows, end)
            count, window_tokens = _read_window(data, at, stop, buckets, count)
            tokens += window_tokens
            for place in range(first, count):
                values[place] = _WEIGHT_OF_REPEAT[seen[buckets[place]]]
                seen[buckets[place]] += 1
            for place in range(first, count):
                seen[buckets[place]] = 0
        values[bounds[text] : count] /= max(1, tokens)
        bounds[text + 1] = count
    return values[:count], buckets[:count], bounds


@njit(cache=True)
def _sums(data: Bytes, starts: Positions, weights: NDArray[np.float32]) -> NDArray[np.float64]:
    sums = np.zeros(len(starts) - 1)
    for first in range(0, len(sums), _TEXTS_AT_ONCE):
        values, buckets, bounds = _read(data, starts[first : first + _TEXTS_AT_ONCE + 1])
        for text in range(len(bounds) - 1):
            total = 0.0
            for place in range(bounds[text], bounds[text + 1]):
                total += values[place] * weights[buckets[place]]
            sums[first + text] = total
    return sums


def weighted_traits(texts: pl.Series, weights: NDArray[np.float32]) -> NDArray[np.float64]:
    """Returns `trait_matrix(texts) @ weights`, without the matrix."""
    return _sums(*utf8(texts), weights)


def trait_matrix(texts: pl.Series) -> csr_matrix:
    """Returns a row for each text and a column for each bucket."""
    from scipy.sparse import csr_matrix, vstack

    parts = []
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        window_tokens = texts.slice(first, _TEXTS_AT_ONCE)
        part = csr_matrix(_read(*utf8(window_tokens)), (len(window_tokens), BUCKETS))
        part.sum_duplicates()
        parts.append(part.copy())
    return vstack(parts, "csr")

"""The words of each run, and of the markup around it, as hashed bags for linear models."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.scanning import SPACE, Bytes, Integers, extended, is_capital, is_digit, is_letter

BUCKETS = 1 << 16
SPELLING = np.dtype(
    [
        ("key", np.int64),  # of the whole text
        ("words_start", np.int32),  # in Words.buckets
        ("words_end", np.int32),
        ("words", np.int32),
        ("long_words", np.int32),
        ("capitals", np.int32),
        ("capitalized", np.int32),  # words
        ("digits", np.int32),
        ("commas", np.int32),
        ("sentences", np.int32),
        ("symbols", np.int32),
        ("lines", np.int32),
        ("ending", np.int32),  # one of the endings below
    ],
    align=True,
)
_ELLIPSIS, _OTHER, _DIGIT, _LETTER, _COLON, _QUESTION, _SENTENCE = range(7)
_DOT, _COMMA, _BANG, _QUESTION_MARK, _COLON_MARK, _ZERO, _NEWLINE = b".,!?:0\n"
_CLOSERS = tuple(b"\"')]")
_LONG_WORD = 5  # bytes
_FIRST_WORDS = 40  # of a run, which go into its bag
_ANCESTORS, _NEAR_NODES, _NEAR_ANCESTORS = 24, 12, 3
_MOST_IN_A_BAG = 96


class Words(NamedTuple):
    spelling: np.ndarray  # a row for each run
    buckets: NDArray[np.int32]  # of all words and punctuation marks, in order
    is_long: NDArray[np.bool_]


class Bags(NamedTuple):
    """The bag of run i is `buckets[offsets[i] : offsets[i + 1]]`."""

    offsets: Integers
    buckets: NDArray[np.int32]


@subroutine
def _bucket(key: int) -> int:
    return (key ^ key >> 16 ^ key >> 29) & BUCKETS - 1


@subroutine
def _sign_bytes(first: int) -> int:
    """Returns the length in UTF-8 of the symbol or punctuation mark that begins with this byte."""
    if first == 0xE2:
        return 3
    return 2 if first == 0xC2 else 1


@kernel
def _read_words(text: Bytes, runs: np.ndarray, words: Words) -> int:
    """Fills in `words`, and returns the number of words and punctuation marks."""
    spelling, buckets, is_long = words
    count = 0
    for index in range(len(runs)):
        row, at, end = spelling[index], runs[index].start, runs[index].end
        row.words_start = count
        while at < end:
            byte, start, key = text[at], at, 0
            if byte <= SPACE:
                if byte == _NEWLINE:
                    row.lines += 1
                at += 1
                continue
            # The first bytes of most letters beyond ASCII lie between those of symbols and punctuation.
            while at < end and (
                is_letter(byte) or is_digit(byte) or (byte > 127 and byte not in (0xC2, 0xE2))
            ):
                key = extended(key, _ZERO if is_digit(byte) else byte)
                row.key = extended(row.key, byte)
                if is_digit(byte):
                    row.digits += 1
                elif is_capital(byte):
                    row.capitals += 1
                at += 1
                byte = text[min(at, end - 1)]
            is_long[count] = at - start >= _LONG_WORD
            if at > start:
                row.words += 1
                row.ending = _DIGIT if is_digit(text[at - 1]) else _LETTER
                if is_long[count]:
                    row.long_words += 1
                if is_capital(text[start]):
                    row.capitalized += 1
            else:
                at = min(end, at + _sign_bytes(byte))
                key = extended(byte, text[at - 1])
                _note_punctuation(row, byte, text[at - 1], start > 0 and text[start - 1] == _DOT)
            buckets[count] = _bucket(key)
            count += 1
        row.words_end = count
    return count


@subroutine
def _note_punctuation(row: np.record, first: int, last: int, after_dot: bool) -> None:
    """Counts a sign in the run's row. `first` and `last` are the first and the last of its bytes."""
    is_quotation_mark = (first == 0xE2 and 0x98 <= last <= 0x9F) or (first == 0xC2 and last in (0xAB, 0xBB))
    if (first == _DOT and after_dot) or (first == 0xE2 and last == 0xA6):
        row.ending = _ELLIPSIS
    elif first in (_DOT, _BANG, _QUESTION_MARK):
        if row.ending == _LETTER:
            row.sentences += 1
        row.ending = _QUESTION if first == _QUESTION_MARK else _SENTENCE
    elif first == _COMMA:
        row.commas += 1
    elif not is_quotation_mark and first not in _CLOSERS:
        row.symbols += 1
        row.ending = _COLON if first == _COLON_MARK else _OTHER


def read_words(text: Bytes, runs: np.ndarray) -> Words:
    words = Words(np.zeros(len(runs), SPELLING), np.empty(len(text), np.int32), np.empty(len(text), np.bool_))
    count = _read_words(text, runs, words)
    return Words(words.spelling, words.buckets[:count], words.is_long[:count])


@kernel
def _fill_text_bags(words: Words, bags: Bags) -> None:
    count = 0
    for index in range(len(words.spelling)):
        row = words.spelling[index]
        for at in range(row.words_start, min(row.words_end, row.words_start + _FIRST_WORDS)):
            bags.buckets[count] = words.buckets[at]
            count += 1
        # How a run begins tells more than its other words, so the first word and pair count again.
        key = 1
        for at in range(row.words_start, min(row.words_end, row.words_start + 2)):
            key = extended(key ^ words.buckets[at], 0)
            bags.buckets[count] = _bucket(key)
            count += 1
        bags.offsets[index + 1] = count


@kernel
def _fill_name_bags(nodes: np.ndarray, runs: np.ndarray, names: Integers, near: bool, bags: Bags) -> None:
    """Fills each run's bag with the names of its ancestors: their tags, and the words of their classes.

    With `near`, it takes only the run's block, its inline elements and its closest ancestors.
    """
    offsets, buckets = bags
    last_in = np.zeros(BUCKETS, np.int32)  # for each bucket, the last run that had it, counted from 1
    count = 0
    for index in range(len(runs)):
        run = runs[index]
        inline = min(run.last_node, run.first_node + _NEAR_NODES) if near else run.first_node
        ancestor = nodes[run.first_node].parent if near else run.block
        ancestors = _NEAR_ANCESTORS if near else _ANCESTORS
        while ancestors and count - offsets[index] < _MOST_IN_A_BAG:
            if inline > run.first_node:
                node, inline = nodes[inline], inline - 1
            elif ancestor:
                if ancestor <= run.block:
                    ancestors -= 1
                node, ancestor = nodes[ancestor], nodes[ancestor].parent
                if node.depth > nodes[run.block].depth + _NEAR_NODES:
                    ancestor = run.block
            else:
                break
            for at in range(node.names_start, node.names_end):
                bucket = _bucket(names[at])
                if last_in[bucket] <= index and count - offsets[index] < _MOST_IN_A_BAG:
                    last_in[bucket], buckets[count] = index + 1, bucket
                    count += 1
        offsets[index + 1] = count


def bags_of(layout: Layout, words: Words) -> dict[str, Bags]:
    runs = len(layout.runs)
    text, near, far = (
        Bags(np.zeros(runs + 1, np.int64), np.empty(_MOST_IN_A_BAG * runs, np.int32)) for _ in range(3)
    )
    _fill_text_bags(words, text)
    _fill_name_bags(layout.nodes, layout.runs, layout.names, True, near)
    _fill_name_bags(layout.nodes, layout.runs, layout.names, False, far)
    return {"text": text, "near_names": near, "far_names": far}


@kernel
def weigh(bags: Bags, weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Returns each bag's sum of weights, over the square root of its size."""
    sums = np.zeros(len(bags.offsets) - 1, np.float32)
    for index in range(len(sums)):
        start, end, total = bags.offsets[index], bags.offsets[index + 1], 0.0
        for at in range(start, end):
            total += weights[bags.buckets[at]]
        sums[index] = total / np.sqrt(max(1, end - start))
    return sums

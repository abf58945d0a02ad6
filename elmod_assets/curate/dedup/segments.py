"""Passages without their text. A document is a row of segments, and a passage a run of them.

A segment ends with a line, or with a word that ends in . ! ? or a colon, and its hash leaves markup out. So
equal passages fall into equal segments wherever they stand. Each segment also knows whether the text may be
cut before it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text import markup
from elmod_assets.text.markup import BLANK, CODE, FORMULA, HEADING, ITEM, PARAGRAPH, SPACE, TABLE, Lines
from elmod_assets.text.sentences import ends_sentence, parts_sentences
from elmod_assets.text.words import FNV_PRIME, FNV_START, Bytes, Hashes, Positions, mix, utf8

Column = NDArray[np.uint32]
# What begins with a segment. A cut can begin or end before any segment but one that begins NOTHING.
NOTHING, SENTENCE, LINE, BLOCK = range(4)
_HASH, _CHARACTERS, _BYTES, _WORDS, _GAP, _BEGINS = range(6)  # the columns of `Segments`, in a table
_SEGMENT_ENDS, _PAUSES = tuple(b".!?:"), tuple(b",;")
_COLON, _OPEN, _CLOSE, _DOLLAR, _BACKTICK, _FIRST_SMALL, _LAST_SMALL = b":()$`az"
_SHORT_LINE = 30  # bytes; no text is wrapped this narrowly


class Segments(NamedTuple):
    """The segments of a batch. Document i has those from bounds[i] to bounds[i + 1]."""

    bounds: Positions
    hashes: Column
    characters: Column  # with the white space before it
    bytes: Column  # counting one space for each word
    words: Column
    gaps: Column  # the characters of white space before it, but for a line's indentation
    begins: Column  # NOTHING, SENTENCE, LINE or BLOCK


@njit(cache=True)
def _last_word(plain: Bytes, start: int, end: int) -> tuple[int, int]:
    """Returns where the last word between the two positions begins and ends."""
    while end > start and plain[end - 1] <= SPACE:
        end -= 1
    at = end
    while at > start and plain[at - 1] > SPACE:
        at -= 1
    return at, end


@njit(cache=True)
def _may_part(plain: Bytes, before: np.void, line: np.void, is_apart: bool, before_is_whole: bool) -> bool:
    """Returns whether a cut may fall between two lines, splitting no sentence, table, formula or code.

    `is_apart` says that a blank line lies between them, `before_is_whole` that a cut may precede both.
    """
    if line["continues"]:
        return False
    if HEADING in (before["kind"], line["kind"]):
        return True
    first = markup.after_spaces(plain, line["text"], line["end"])
    goes_on = (
        line["kind"] == PARAGRAPH and first < line["end"] and _FIRST_SMALL <= plain[first] <= _LAST_SMALL
    )
    if before["kind"] in (TABLE, CODE, FORMULA):
        return not goes_on
    start, end = _last_word(plain, before["text"], before["end"])
    if start == end or ends_sentence(plain, start, end):
        return True
    last = plain[end - 1]
    if goes_on or last in _PAUSES or (last == _COLON and line["kind"] != PARAGRAPH):
        return False
    is_wrapped = line["kind"] == PARAGRAPH and before["kind"] != PARAGRAPH and not is_apart
    if is_wrapped or line["kind"] in (ITEM, CODE, FORMULA):  # each can go on with the sentence
        return False
    is_title = before_is_whole and before["end"] - before["start"] < _SHORT_LINE and last != ord(".")
    return is_apart or is_title or before["kind"] != line["kind"]


@njit(cache=True)
def _line_beginnings(plain: Bytes, lines: Lines) -> Column:
    """Returns for each line whether it begins a BLOCK, a LINE that may be cut off, or NOTHING."""
    begins, before = np.zeros(len(lines), np.uint32), -1
    for number, line in enumerate(lines):
        if line["kind"] == BLANK:
            continue
        is_apart = number - before > 1
        if before < 0 or lines[before]["doc"] != line["doc"]:
            begins[number] = BLOCK
        elif _may_part(plain, lines[before], line, is_apart, begins[before] != NOTHING):
            begins[number] = BLOCK if is_apart else LINE
        before = number
    return begins


@njit(cache=True)
def _characters(data: Bytes, start: int, end: int) -> int:
    count = 0
    for byte in data[start:end]:
        if byte & 0xC0 != 0x80:  # in UTF-8, those bytes continue a character
            count += 1
    return count


@njit(cache=True)
def _segment(plain: Bytes, at: int, end: int) -> tuple[int, int, np.uint64, int, int]:
    """Reads a segment. Returns where its last word begins and ends, its hash, bytes and words."""
    word, value, size, words = at, FNV_START, 0, 0
    while True:
        word = at
        while at < end and plain[at] > SPACE:
            value = (value ^ np.uint64(plain[at])) * FNV_PRIME
            at += 1
        size, words = size + at - word + 1, words + 1
        following = markup.after_spaces(plain, at, end)
        if following == end or plain[at - 1] in _SEGMENT_ENDS:
            return word, at, mix(value), size, words
        at = following


@njit(cache=True)
def _split(
    data: Bytes, plain: Bytes, lines: Lines, line_begins: Column, starts: Positions
) -> tuple[Positions, Column]:
    """Returns the bounds of `Segments`, and a table of its other fields. `plain` is `data` without marks."""
    table = np.empty(((starts[-1] - starts[0] + len(starts)) // 2 + 1, 6), np.uint32)
    bounds, count = np.zeros(len(starts), np.int64), 0
    done = start = begins = 0  # where the last segment ends, and where and with what the next one begins
    for number, line in enumerate(lines):
        doc, end = line["doc"], line["end"]
        if line["start"] == starts[doc]:
            done, start = starts[doc], -1
        at = markup.after_spaces(plain, line["text"], end)
        if line["kind"] != BLANK and start < 0:
            if at == end and line_begins[number] == NOTHING:  # such as a closing fence
                table[count - 1, _CHARACTERS] += _characters(data, done, end)
                done = end
            else:  # an opening fence waits for the first words
                start, begins = line["start"], line_begins[number]
        brackets, in_formula, in_code = 0, False, False
        while at < end:
            word, word_end, value, size, words = _segment(plain, at, end)
            at = markup.after_spaces(plain, word_end, end)
            stop = word_end
            while stop < at and data[stop] > SPACE:  # marks that close it
                stop += 1
            stop = end if at == end else stop
            row = table[count]
            row[_HASH], row[_CHARACTERS] = np.uint32(value), _characters(data, done, stop)
            row[_BYTES], row[_WORDS], row[_GAP], row[_BEGINS] = size, words, start - done, begins
            for byte in data[max(done, line["start"]) : stop]:
                if byte == _OPEN:
                    brackets += 1
                elif byte == _CLOSE and brackets:
                    brackets -= 1
                in_formula ^= byte == _DOLLAR
                in_code ^= byte == _BACKTICK
            count, done, begins = count + 1, stop, NOTHING
            start = markup.after_spaces(data, stop, end) if at < end else -1
            # The rest of an item, a quote or a heading would lose the mark that begins its line.
            is_free = line["kind"] == PARAGRAPH and not (brackets or in_formula or in_code)
            if is_free and start > stop and parts_sentences(plain, word, word_end, at, end):
                begins = SENTENCE
        bounds[doc + 1] = count
    return bounds, table[:count]


def split(texts: pl.Series) -> Segments:
    data, starts = utf8(texts)
    lines = markup.scan(data, starts)
    plain = markup.blank_marks(data, lines)
    bounds, table = _split(data, plain, lines, _line_beginnings(plain, lines), starts)
    return Segments(bounds, *np.ascontiguousarray(table.T))


class Windows(NamedTuple):
    """The shortest runs of segments that are long enough to be a passage.

    There is one that begins at each segment and one that ends at each, as far as the document reaches.
    """

    keys: Hashes
    docs: Positions  # places in the batch
    firsts: Positions  # places among the batch's segments
    ends: Positions


@njit(cache=True)
def _windows(bounds: Positions, hashes: Column, sizes: Column, min_bytes: int) -> tuple[Hashes, Positions]:
    keys, places = np.empty(2 * len(hashes), np.uint64), np.empty((3, 2 * len(hashes)), np.int64)
    count = 0
    for doc in range(len(bounds) - 1):
        # `size` is that of the segments from `first` to `last`. The last word has no space after it.
        first, size = bounds[doc], -1
        for last in range(bounds[doc], bounds[doc + 1]):
            size += sizes[last]
            # If no window from `first` on is long enough yet, the shortest up to here begins one earlier.
            earliest = first if size >= min_bytes else first - 1
            while size >= min_bytes:
                size -= sizes[first]
                first += 1
            for begin in range(max(earliest, bounds[doc]), first):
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

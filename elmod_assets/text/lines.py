"""One pass over a batch of texts that measures every line. The rules are expressions over the result."""

from functools import cache

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text import markup
from elmod_assets.text.markup import BULLETS, CODE, FORMULA, ITEM, PARAGRAPH, TABLE, Lines
from elmod_assets.text.words import FNV_PRIME, FNV_START, Bytes, next_character, utf8

_SPACE, _OTHER, _DIGIT, _LOWER, _UPPER = range(5)
_MEASURES = np.dtype(
    [
        (name, np.int32)
        for name in (
            "start",  # in characters
            "end",  # after the line break
            "words",  # runs of anything but white space, not counting markup
            "word_characters",
            "letter_words",
            "cited_numbers",  # words of numbers that stand between words, as in "nach § 42 Abs. 1 und"
            "capital_words",
            "letters",
            "capitals",
            "digits",
            "bullet",
        )
    ]
    + [("key", np.uint64)],  # a hash of its words
    align=True,
)
_PIPE, _DOLLAR, _STAR, _BACKSLASH = b"|$*\\"
_NUMBER_SIGNS = tuple(map(ord, "§%€$£°"))
_MAX_NUMBER_WORDS = 4  # "§§ 29, 30," and "3. 4. 2019" are one number each; a longer run is a row of figures


@cache
def _classes() -> Bytes:
    """Returns the class of each code point, up to where there are only ideographs, syllables and emoji."""

    def kind(character: str) -> int:
        if character.isalpha():
            return _UPPER if character.isupper() else _LOWER
        if character.isdigit():
            return _DIGIT
        return _SPACE if character.isspace() else _OTHER

    return np.array([kind(chr(point)) for point in range(0x3040)], np.uint8)


@njit(cache=True)
def _measure(
    data: Bytes, lines: Lines, classes: Bytes, capital_letters: int, markdown: bool, table: NDArray[np.void]
) -> None:
    """Fills in a row of `table` for each line."""
    position = 0
    for number, line in enumerate(lines):
        row, end = table[number], line["end"]
        if number == 0 or line["doc"] != lines[number - 1]["doc"]:
            position = 0
        row["start"] = position
        at = line["text"] if markdown else line["start"]
        for byte in data[line["start"] : at]:
            if byte & 0xC0 != 0x80:  # it begins a character
                position += 1
        line_kind = line["kind"] if markdown else PARAGRAPH
        words = characters = letter_words = cited = capital_words = letters = capitals = digits = 0
        length = word_letters = word_capitals = word_digits = previous = numbers = 0
        key, bullet = FNV_START, line_kind == ITEM
        while at <= end:  # the line's end is read as a space
            point, at = next_character(data, at) if at < end else (markup.SPACE, at + 1)
            position += 1
            if point < len(classes):
                kind = classes[point]
            elif point < 0xD800:  # ideographs and syllables
                kind = _LOWER
            else:
                kind = _OTHER
            if kind == _OTHER:
                if markdown and line_kind != CODE and point in (_STAR, _BACKSLASH):
                    continue
                if (line_kind == TABLE and point == _PIPE) or (line_kind == FORMULA and point == _DOLLAR):
                    kind = _SPACE
            if kind != _SPACE:
                length += 1
                word_letters += 1 if kind >= _LOWER else 0
                word_capitals += 1 if kind == _UPPER else 0
                word_digits += 1 if kind == _DIGIT else 0
                key, previous = (key ^ np.uint64(point)) * FNV_PRIME, point
                continue
            if length == 1 and words == 0 and not bullet and at <= end and previous in BULLETS:
                bullet = True
            elif length:
                words += 1
                characters += length
                letters += word_letters
                capitals += word_capitals
                digits += word_digits
                if word_capitals == word_letters and word_letters >= capital_letters:
                    capital_words += 1
                key *= FNV_PRIME
                if word_letters:
                    letter_words += 1
                    if numbers <= _MAX_NUMBER_WORDS:
                        cited += numbers
                    numbers = 0
                elif word_digits or previous in _NUMBER_SIGNS:
                    numbers += 1
            length = word_letters = word_capitals = word_digits = 0
        is_last = number + 1 == len(lines) or lines[number + 1]["doc"] != line["doc"]
        row["end"] = position - 1 if is_last else position
        row["words"], row["word_characters"], row["letter_words"] = words, characters, letter_words
        row["cited_numbers"] = cited + numbers if letter_words and numbers <= _MAX_NUMBER_WORDS else cited
        row["capital_words"], row["letters"], row["capitals"] = capital_words, letters, capitals
        row["digits"], row["bullet"], row["key"] = digits, bullet, key


def _measured(texts: pl.Series, capital_letters: int, markdown: bool) -> tuple[Lines, NDArray[np.void]]:
    data, starts = utf8(texts)
    lines = markup.scan(data, starts)
    table = np.empty(len(lines), _MEASURES)
    _measure(data, lines, _classes(), capital_letters, markdown, table)
    return lines, table


def measure_lines(texts: pl.Series, capital_letters: int = 4, markdown: bool = True) -> pl.DataFrame:
    """Returns a row for each line that has words: its measures, its `kind`, its `row`, and the `line`.

    Without `markdown`, every line is a paragraph, and only a leading bullet is no word.
    """
    lines, table = _measured(texts, capital_letters, markdown)
    frame = pl.DataFrame({name: np.ascontiguousarray(table[name]) for name in _MEASURES.names or ()})
    frame = frame.with_row_index("row").with_columns(
        doc=lines["doc"].astype(np.int32),
        kind=np.ascontiguousarray(lines["kind"]) if markdown else pl.lit(PARAGRAPH, pl.Int8),
        line=texts.fill_null("").str.split("\n").explode(empty_as_null=False, keep_nulls=False),
    )
    return frame.filter(pl.col("words") + pl.col("bullet") > 0)


def count_words(texts: pl.Series) -> pl.Series:
    lines, table = _measured(texts, 1, markdown=False)
    return pl.Series(np.bincount(lines["doc"], table["words"], len(texts))).cast(pl.UInt32)

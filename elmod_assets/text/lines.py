"""One pass over a batch of texts that measures every line. The rules are expressions over the result."""

from functools import cache

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text.words import Bytes, Positions, next_character, utf8

_OTHER, _SPACE, _DIGIT, _LOWER, _UPPER = range(5)
_MEASURES = (
    "doc",
    "start",  # in characters
    "end",  # after the line break
    "words",  # runs of anything but white space, not counting a leading bullet
    "word_characters",
    "letter_words",
    "capital_words",
    "letters",
    "capitals",
    "digits",
    "bullet",
)
_BULLETS = np.array([ord(c) for c in "•·▪■●○◦‣►▶➤→✓✔-–—*"])


@cache
def _classes() -> Bytes:
    def kind(c: str) -> int:
        letter = _UPPER if c.isupper() else _LOWER
        return letter if c.isalpha() else _DIGIT if c.isdigit() else _SPACE if c.isspace() else _OTHER

    # From here on there are only ideographs, syllables and emoji.
    return np.array([kind(chr(point)) for point in range(0x3040)], np.uint8)


@njit(cache=True)
def _measure(
    data: Bytes, starts: Positions, classes: Bytes, bullets: Positions, capital_letters: int
) -> NDArray[np.int32]:
    breaks = np.count_nonzero(data[starts[0] : starts[-1]] == 10)
    table = np.empty((breaks + len(starts) - 1, len(_MEASURES)), np.int32)
    row = 0
    for doc in range(len(starts) - 1):
        at, stop, position, line_start = starts[doc], starts[doc + 1], 0, 0
        words = characters = letter_words = capital_words = letters = capitals = digits = bullet = 0
        length = word_letters = word_capitals = previous = 0
        while at <= stop:  # the text's end is read as one more line break
            point, at = next_character(data, at) if at < stop else (10, at + 1)
            position += 1
            kind = classes[point] if point < len(classes) else _LOWER if point < 0xD800 else _OTHER
            if kind != _SPACE:
                length += 1
                word_letters += kind >= _LOWER
                word_capitals += kind == _UPPER
                digits += kind == _DIGIT
                previous = point
                continue
            if length == 1 and words + bullet == 0 and point != 10 and (bullets == previous).any():
                bullet = 1
            elif length:
                words += 1
                characters += length
                letters += word_letters
                capitals += word_capitals
                letter_words += word_letters > 0
                capital_words += word_capitals == word_letters and word_letters >= capital_letters
            length = word_letters = word_capitals = 0
            if point == 10:
                found = (words, characters, letter_words, capital_words, letters, capitals, digits, bullet)
                table[row, 0], table[row, 1], table[row, 2] = doc, line_start, position - (at > stop)
                for column, value in enumerate(found):
                    table[row, 3 + column] = value
                row += 1
                line_start = position
                words = characters = letter_words = capital_words = letters = capitals = digits = bullet = 0
    return table


def measure_lines(texts: pl.Series, capital_letters: int = 4) -> pl.DataFrame:
    """One row per line that is not blank, with the line itself as `line`."""
    table = _measure(*utf8(texts), _classes(), _BULLETS, capital_letters)
    lines = texts.fill_null("").str.split("\n").explode(empty_as_null=False, keep_nulls=False)
    frame = pl.DataFrame(table, schema=list(_MEASURES), orient="row").with_columns(line=lines)
    return frame.filter(pl.col("words") + pl.col("bullet") > 0)


def count_words(texts: pl.Series) -> pl.Series:
    table = _measure(*utf8(texts), _classes(), _BULLETS, 1)
    return pl.Series(np.bincount(table[:, 0], table[:, 3], len(texts))).cast(pl.UInt32)

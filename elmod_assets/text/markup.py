"""Telling Markdown's marks from the text: what kind each line is, and where its text begins.

It reads the extractor's Markdown, other people's, and plain text with bullets.
"""

import unicodedata

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text.words import Bytes, Positions, next_character, utf8

# The kinds of line. A line of a table, of code or of a formula means something only within its block.
BLANK, PARAGRAPH, HEADING, ITEM, QUOTE, TABLE, CODE, FORMULA = range(8)
LINE = np.dtype(
    [
        ("doc", np.int64),
        ("start", np.int64),  # in bytes, like the next two
        ("text", np.int64),  # after the marks that begin the line; its end, if it has nothing but marks
        ("end", np.int64),  # before the line break
        ("kind", np.int8),
        ("continues", np.bool_),  # the table, code or formula of the line before
    ],
    align=True,
)
Lines = NDArray[np.void]
BULLETS = tuple(map(ord, "•·▪■●○◦‣►▶➤→✓✔-–—*"))
NEWLINE, SPACE = ord("\n"), ord(" ")
_HASH, _QUOTE, _PIPE, _BACKTICK, _DOLLAR, _DASH, _COLON, _DOT, _ZERO, _NINE = b"#>|`$-:.09"
_OPEN, _CLOSE, _CLOSE_LINK, _BACKSLASH = b"()]\\"
_IS_INLINE_MARK = np.isin(np.arange(256), list(b"*_`$|\\[]"))
_SCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹ⁿⁱ₀₁₂₃₄₅₆₇₈₉ₙₓ"
_MIN_FENCE, _MAX_HEADING_LEVEL, _MAX_ITEM_DIGITS = 3, 6, 3


@njit(cache=True, inline="always")
def _after_run(data: Bytes, at: int, end: int, lowest: int, highest: int) -> int:
    """Returns the position after the bytes from `lowest` to `highest` that begin here."""
    while at < end and lowest <= data[at] <= highest:
        at += 1
    return at


@njit(cache=True, inline="always")
def after_spaces(data: Bytes, at: int, end: int) -> int:
    return _after_run(data, at, end, 0, SPACE)


@njit(cache=True)
def _leading_mark(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Returns the kind of line that the mark at this position begins, and the position after the mark."""
    if data[at] == _QUOTE:
        return QUOTE, at + 1
    kind, after = PARAGRAPH, at
    if data[at] == _HASH:
        after = _after_run(data, at, end, _HASH, _HASH)
        if after - at <= _MAX_HEADING_LEVEL:
            kind = HEADING
    elif _ZERO <= data[at] <= _NINE:
        after = _after_run(data, at, end, _ZERO, _NINE) + 1
        if after < end and after - at <= _MAX_ITEM_DIGITS + 1 and data[after - 1] in (_DOT, _CLOSE):
            kind = ITEM
    else:
        point, after = next_character(data, at)
        if point in BULLETS:
            kind = ITEM
    if kind == PARAGRAPH or after == end or data[after] > SPACE:
        return PARAGRAPH, at
    return kind, after


@njit(cache=True)
def _leading_marks(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Returns a line's kind by its first mark, and where its text begins. An item can be in a quote."""
    at = after_spaces(data, start, end)
    if at == end:
        return BLANK, end
    first_kind = PARAGRAPH
    while at < end:
        kind, after = _leading_mark(data, at, end)
        at = after_spaces(data, after, end)
        if first_kind == PARAGRAPH:
            first_kind = kind
        if kind in (PARAGRAPH, HEADING) or data[after - 1] == _DOT:  # the 4 in "3. 4. 2019" is no mark
            break
    return first_kind, at


@njit(cache=True)
def _is_delimiter_row(data: Bytes, at: int, end: int) -> bool:
    while at < end and data[at] in (_PIPE, _DASH, _COLON, SPACE):
        at += 1
    return at == end


@njit(cache=True)
def _has(data: Bytes, at: int, end: int, byte: int) -> bool:
    while at < end and data[at] != byte:
        at += 1
    return at < end


@njit(cache=True)
def _two_dollars(data: Bytes, at: int, end: int) -> bool:
    return at + 2 <= end and data[at] == _DOLLAR and data[at + 1] == _DOLLAR


@njit(cache=True)
def _opens_formula(data: Bytes, at: int, end: int) -> bool:
    """Returns whether the line begins with $$, unless plain words follow and nothing closes them."""
    if not _two_dollars(data, at, end):
        return False
    return at + 2 == end or _has(data, at, end, _BACKSLASH) or _two_dollars(data, max(at + 2, end - 2), end)


@njit(cache=True)
def _scan(data: Bytes, starts: Positions, lines: Lines) -> None:
    """Fills in a row of `lines` for each line. `fence` is the length of the open code fence, or 0."""
    row = 0
    for doc in range(len(starts) - 1):
        start, stop = starts[doc], starts[doc + 1]
        fence, in_formula, kind_before = 0, False, BLANK
        while start <= stop:
            end = start
            while end < stop and data[end] != NEWLINE:
                end += 1
            kind, text = _leading_marks(data, start, end)
            after_ticks = _after_run(data, text, end, _BACKTICK, _BACKTICK)
            continues = False
            if fence:
                kind, continues = CODE, True
                if after_ticks - text >= fence and after_spaces(data, after_ticks, end) == end:
                    fence, text = 0, end
                else:
                    text = start
            elif after_ticks - text >= _MIN_FENCE and not _has(data, after_ticks, end, _BACKTICK):
                kind, fence, text = CODE, after_ticks - text, end
            elif kind == BLANK:
                in_formula = False
            elif in_formula or _opens_formula(data, text, end):
                kind, continues = FORMULA, in_formula
                text = text if continues else text + 2
                in_formula = not _two_dollars(data, max(text, end - 2), end)
            elif text < end and data[text] == _PIPE and _has(data, text + 1, end, _PIPE):
                kind, continues = TABLE, kind_before == TABLE
                if _is_delimiter_row(data, text, end):
                    text = end
            line = lines[row]
            line["doc"], line["start"], line["text"], line["end"] = doc, start, text, end
            line["kind"], line["continues"] = kind, continues
            row, start, kind_before = row + 1, end + 1, kind


def scan(data: Bytes, starts: Positions) -> Lines:
    """Returns a row for each line of a batch as `utf8` gives it, blank lines too."""
    breaks = np.count_nonzero(data[starts[0] : starts[-1]] == NEWLINE)
    lines = np.empty(breaks + len(starts) - 1, LINE)
    _scan(data, starts, lines)
    return lines


@njit(cache=True)
def blank_marks(data: Bytes, lines: Lines) -> Bytes:
    """Returns a copy with a space for each byte of markup: marks, borders, escapes and links' targets."""
    plain = data.copy()
    for line in lines:
        plain[line["start"] : line["text"]] = SPACE
        target = -1  # where the target of a link began
        for at in range(line["text"], line["end"]):
            byte = data[at]
            if _IS_INLINE_MARK[byte]:
                plain[at] = SPACE
                if byte == _CLOSE_LINK and at + 1 < line["end"] and data[at + 1] == _OPEN:
                    target = at
            elif target >= 0 and byte in (_CLOSE, SPACE):
                if byte == _CLOSE and line["kind"] != CODE:
                    plain[target : at + 1] = SPACE
                target = -1
    return plain


def without_markup(texts: pl.Series) -> pl.Series:
    """Returns the texts with spaces in place of their markup. They are for comparing, not for reading."""
    data, starts = utf8(texts)
    plain = blank_marks(data, scan(data, starts))
    return pl.Series(pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(starts), pa.py_buffer(plain)))


def without_scripts(texts: pl.Series) -> pl.Series:
    """Returns the texts with plain digits, so that H₂O, H_2O, H_{2}O and H2O compare as equal."""
    lowered = texts.str.replace_many(list(_SCRIPTS), list(unicodedata.normalize("NFKC", _SCRIPTS)))
    return lowered.str.replace_all(r"[_^](?:\{([0-9]+)\}|([0-9]))", "$1$2")

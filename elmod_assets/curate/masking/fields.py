"""What the finders see of a line of Markdown: its text without marks, and a table's row cell by cell."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from elmod_assets.curate.masking.context import Context

TABLE_ROW = r"^[\s>]*(?:(?:[-*]|\d+\.) +)?\|.*\|"
_CELL = re.compile(r"\| *+((?: *+(?:\\\||[^| ]))*+)")
_MARK_CHARACTER = re.compile(r"[\\*_`]")
# An escape's backslash, backticks, and the stars or underscores of emphasis. Not the star in "4*0761".
_MARK = re.compile(
    r"\\(?=[_*.+@|()\[\]-])|\*{2,3}|`+|(?<![\w*])[*_]{1,2}(?=[\w+(])|(?<=[^\W_])[*_]{1,2}(?![\w*@.-])"
)
_AREA_CODE = re.compile(
    r"(?<![\w.,:/-])(?<!\d )(?:(?:\+|00)\d{1,3}(?: ?\(0\))?(?: ?\d{1,5})?|\(?0[1-9]\d{0,4}\)?)(?: ?[/-])?$"
)
_REST_OF_NUMBER = re.compile(r"[\d(][\d ()/–-]+")
_IBAN_START = re.compile(r"\b[A-Z]{2}\d\d(?: ?[\dA-Z]){0,29}$")
_REST_OF_IBAN = re.compile(r"[\dA-Z ]+")
_MAX_LABEL, _MAX_JOINED = 40, 200  # characters
_WORTH_A_LOOK = re.compile(r"\d(?:\D{0,4}\d){4}|[^\d ].{5}")  # many cells hold just a small number


class Field(NamedTuple):
    label: str  # words from another line or cell that say what the field holds
    text: str
    places: Sequence[int]  # of each character in the line; a negative one stands for a cell's border

    def stretches(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Yields where a part of the text is in the line, once for each cell, so that a table stays whole."""
        for is_border, group in groupby(self.places[start:end], lambda place: place < 0):
            if not is_border:
                places = list(group)
                yield places[0], places[-1] + 1


def _unmarked(line: str, start: int, end: int) -> tuple[str, Sequence[int]]:
    """Returns a part of the line without Markdown's marks, and each character's place in the line."""
    if not _MARK_CHARACTER.search(line, start, end):
        return line[start:end], range(start, end)
    marks = {at for mark in _MARK.finditer(line, start, end) for at in range(*mark.span())}
    places = [at for at in range(start, end) if at not in marks]
    return "".join(map(line.__getitem__, places)), places


@lru_cache(4)  # a header is asked for with each of its rows
def _cells(row: str) -> list[tuple[str, Sequence[int]]]:
    return [_unmarked(row, *cell.span(1)) for cell in _CELL.finditer(row)]


def _goes_on(text: str, cell: str) -> bool:
    """Whether a phone number or an IBAN that the text begins can go on in the cell."""
    if len(text) > _MAX_JOINED:
        return False
    if _REST_OF_NUMBER.fullmatch(cell) and _AREA_CODE.search(text):
        return not cell.startswith("0") or "+" in text[-5:]
    return bool(_REST_OF_IBAN.fullmatch(cell) and _IBAN_START.search(text))


def _label(context: Context, *candidates: str) -> str:
    """Returns the first of these texts that says what kind of number follows, or ""."""
    short = [text + " " for text in candidates if 0 < len(text) <= _MAX_LABEL]
    announcing = [
        *(label for label in short if context.announces_private(label)),
        *(label for label in short if context.is_other_number(label, len(label), len(label))),
    ]
    return announcing[0] if announcing else ""


def fields_of_row(row: str, header: str, context: Context) -> list[Field]:
    """Returns the cells of a table's row, each labelled by the cell to its left or its column's head."""
    heads = _cells(header) if header != row else []
    joined: list[tuple[int, Field]] = []
    for column, (text, places) in enumerate(_cells(row)):
        if joined and _goes_on(joined[-1][1].text, text):
            first, field = joined.pop()
            joined.append((first, Field("", f"{field.text} {text}", [*field.places, -1, *places])))
        else:
            joined.append((column, Field("", text, places)))
    fields, left = [], ""
    for column, field in joined:
        if _WORTH_A_LOOK.search(field.text):
            head = heads[column][0] if column < len(heads) else ""
            fields.append(field._replace(label=_label(context, left, head)))
        left = field.text
    return fields


def field_of_line(line: str, before: str, context: Context) -> Field:
    """Returns the line, labelled by the line `before` if that is a lead-in such as "Telefon:"."""
    before = _MARK.sub("", before)
    label = ""
    if len(before) <= _MAX_LABEL and not re.search(r"[\d@]", before):
        is_lead_in = before.endswith((":", ".")) and len(before) < 24
        label = before + " " if is_lead_in or context.announces_private(before + " ") else ""
    return Field(label, *_unmarked(line, 0, len(line)))

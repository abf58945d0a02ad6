"""Benchmark items, from the shapes in which data sets come."""

import re
import string
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.tables import Row, read_rows, read_values
from elmod_assets.errors import BadFile

_QUESTIONS = ("question", "instruction", "query", "goal", "ctx", "sentence", "prompt", "text")
_PASSAGES = ("flores_passage", "passage", "context")
_OPTION = re.compile(r"option_?[a-z1-9]|sol[1-9]|mc_answer[1-9]")
_LABELS_IN_QUERY = re.compile(r"^(?:Question|Goal): |\nAnswer:$")


class Item(NamedTuple):
    id: str
    passage: str
    question: str
    choices: list[str]  # empty if the answer is free text
    answer: int | None  # its place among them


def _choices(row: Row) -> tuple[list[str], list[str]]:
    """Returns the choices' texts, and the labels by which the row may name one."""
    given: Any = next((row[key] for key in ("choices", "endings", "options") if row.get(key)), None)
    if isinstance(given, dict):
        return given["text"], given["label"]
    if given and isinstance(given[0], dict):
        return [choice["text"] for choice in given], [choice["label"] for choice in given]
    if given:
        return given, []
    columns = sorted(key for key in row if _OPTION.fullmatch(key) and row[key] not in (None, ""))
    # PIQA's label counts from zero, although its columns count from one.
    return [row[key] for key in columns], [key[-1] for key in columns if not key.startswith("sol")]


def _answer(row: Row, labels: list[str], choices: list[str]) -> int | None:
    """Returns the place of the right choice, which a row names by label, number, letter or text."""
    keys = ("answerkey", "answer", "gold", "label", "correct_answer_num")
    given = next((str(row[key]).strip() for key in keys if row.get(key) not in (None, "")), None)
    if given is None or not choices:
        return None
    places = range(len(choices))
    for names in (labels, [*map(str, places)], string.ascii_lowercase[: len(choices)], choices):
        lowered = [str(name).lower() for name in names]
        if given.lower() in lowered:
            return lowered.index(given.lower())
    raise ValueError(f"the answer {given!r} is none of its choices")


def item_of(row: Row, number: int) -> Item:
    if isinstance(row.get("question"), dict):  # ARC as first published
        row = row | {"question": row["question"]["stem"], "choices": row["question"]["choices"]}
    question = next((row[key] for key in _QUESTIONS if isinstance(row.get(key), str)), None)
    if question is None:
        raise ValueError(f"it has none of the columns {', '.join(_QUESTIONS)}")
    choices, labels = _choices(row)
    choices = [str(choice) for choice in choices]
    passage = next((row[key] for key in _PASSAGES if isinstance(row.get(key), str)), "")
    name = str(row.get("id", number))
    return Item(name, passage, _LABELS_IN_QUERY.sub("", question), choices, _answer(row, labels, choices))


def item_rows(location: str, opener: Opener) -> Iterator[tuple[int, Row]]:
    """Yields a file's rows. In one without a header, as MGSM's, each is a `question` and an `answer`."""
    rows = ((number, row) for number, row in read_rows(location, opener) if row)
    if not (first := next(rows, None)):
        return
    names = list(first[1])
    lacks_header = len(names) == 2 and re.fullmatch(r"-?[\d,.]+", names[1])
    if not lacks_header:
        yield from chain([first], rows)
        return
    _, as_written = next(read_values(location, opener))  # its keys are the first item, in their own case
    yield 1, dict(zip(("question", "answer"), as_written, strict=False))
    for number, row in chain([first], rows):
        yield number, dict(zip(("question", "answer"), row.values(), strict=False))


def read_items(location: str, opener: Opener) -> Iterator[Item]:
    for number, row in item_rows(location, opener):
        try:
            yield item_of(row, number)
        except (ValueError, KeyError, TypeError) as error:
            raise BadFile(f"has no benchmark item in row {number} ({error})") from None

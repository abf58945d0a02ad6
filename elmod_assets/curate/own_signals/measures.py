"""From a signal's settings to what measures it."""

import json
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
import polars as pl

from elmod_assets.crawl.lists import with_files_read
from elmod_assets.curate.own_signals.classifiers import Classifier
from elmod_assets.curate.own_signals.functions import Called, named
from elmod_assets.curate.signals import listed_words
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.own_code import Function
from elmod_assets.recipe.signals import Signal
from elmod_assets.text.words import Words


class Measure(Protocol):
    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads beside `doc_id`."""

    @property
    def identity(self) -> object:
        """All that its values depend on beside the documents. A threshold is no part of it."""

    def __call__(self, documents: pl.DataFrame) -> pl.Series: ...


@dataclass(frozen=True)
class WordShare:
    """A signal that is the share of a text's words that are on a list."""

    entries: tuple[str, ...]
    columns = ("text",)

    @property
    def identity(self) -> object:
        return "words", self.entries

    def __call__(self, documents: pl.DataFrame) -> pl.Series:
        words = Words.of(documents["text"])
        return pl.Series(np.minimum(1, listed_words(words, self.entries) / np.maximum(1, words.lengths)))


def _inside(value: Any, step: str) -> Any:
    """Returns the value under a key in any case, or at a list's index, or None."""
    if isinstance(value, dict):
        return next((inner for key, inner in value.items() if key.lower() == step), None)
    if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
        return value[int(step)]
    return None


@dataclass(frozen=True)
class Column:
    """A signal that is a number in the input's metadata."""

    setting: str
    name: str  # in lower case
    columns = ("url", "metadata")

    @property
    def identity(self) -> object:
        return "column", self.name

    def _cell(self, metadata: dict[str, Any]) -> Any:
        """Returns the column's value. The keys of an input's `metadata` have moved up beside the others."""
        for name in (self.name, self.name.removeprefix("metadata.")):
            for steps in ([name], name.split(".")):
                if (value := reduce(_inside, steps, metadata)) is not None:
                    return value
        return None

    def __call__(self, documents: pl.DataFrame) -> pl.Series:
        values = []
        for row, metadata in enumerate(documents["metadata"]):
            cell = self._cell(json.loads(metadata)) if metadata else None
            try:
                values.append(None if cell in (None, "") else float(cell))  # type: ignore[arg-type]
            except TypeError, ValueError, OverflowError:
                raise ElmodError(
                    f"{self.setting}: the column {self.name} of {named(documents[row])} holds a "
                    f"{type(cell).__name__} that is no number; name another, or convert it with `call`."
                ) from None
        return pl.Series(values, dtype=pl.Float64)


def measure_of(name: str, signal: Signal) -> Measure:
    """Returns what measures the signal. Raises NotBuilt if a file that it needs is gone."""
    setting = f"signals.{name}"
    if signal.call:
        return Called(Function.read(signal.call, setting))
    if signal.classifier:
        return Classifier.of(signal.classifier, signal.label, setting)
    if signal.column:
        return Column(setting, signal.column.strip().lower())
    if entries := {entry.lower() for entry in with_files_read(signal.words, setting)}:
        return WordShare(tuple(sorted(entries)))
    raise NotBuilt(f"{setting}.words names no word; add some.")

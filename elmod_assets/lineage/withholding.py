"""Taken-down wording that other pages repeat. It stays in their stored text, and is never shown."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from elmod_assets.curate.phrases import echoes, read_phrases
from elmod_assets.curate.screening import TAKEDOWN_COPY, TAKEDOWN_PASSAGE, shortest_passage
from elmod_assets.store.stage import Catalog
from elmod_assets.text.spans import Span, blank

WITHHELD = (TAKEDOWN_COPY, TAKEDOWN_PASSAGE)


def as_spans(structs: Iterable[Mapping[str, Any]]) -> list[Span]:
    """Converts spans as Polars and DuckDB hand them out to tuples, which `taken_spans` can be added to."""
    return [(span["start"], span["end"], span["rule"]) for span in structs]


def taken_spans(catalog: Catalog, source: str, texts: pl.Series) -> list[list[Span]]:
    """Returns for each text the passages to withhold, or all of it if it is a copy."""
    known = read_phrases(catalog.takedowns.phrases_file(catalog.home))
    found: list[list[Span]] = [[] for _ in range(len(texts))]
    for echo in echoes(texts, known, shortest_passage(catalog.profile(source))):
        if echo.is_copy:
            found[echo.row] = [(0, len(texts[echo.row]), TAKEDOWN_COPY)]
        else:
            found[echo.row] = [(start, end, TAKEDOWN_PASSAGE) for start, end in echo.passages]
    return found


def repeats_taken(catalog: Catalog, excerpt: str) -> bool:
    """Returns whether an excerpt has any taken-down wording. It may be the edge of a longer passage."""
    known = read_phrases(catalog.takedowns.phrases_file(catalog.home))
    return bool(echoes(pl.Series([excerpt]), known, 0))


def without_taken(catalog: Catalog, source: str, texts: pl.Series) -> pl.Series:
    """Overwrites taken-down wording with line breaks, so that the rest of each text keeps its positions."""
    if not catalog.takedowns.phrases:
        return texts
    spans = taken_spans(catalog, source, texts)
    return pl.Series(list(map(blank, texts, spans, strict=True)), dtype=pl.String)

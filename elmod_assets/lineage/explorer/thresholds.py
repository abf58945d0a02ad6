"""The thresholds that a slider can move, and what moving one would do to the corpus."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.passages import REPEATED_PASSAGE
from elmod_assets.curate.rules import rules_of
from elmod_assets.errors import BadRequest
from elmod_assets.lineage.explorer import scales
from elmod_assets.lineage.explorer.columns import FILTER_WORDS, SCORE, WORDS
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.quality.scores import TOP_SCORE
from elmod_assets.store.stage import Catalog

Row = dict[str, Any]
CHANGES = ("lost", "gained", "newly_dropped", "newly_passed")  # of the corpus, and of the filters
MIN_SCORE = "mix.min_score"


@dataclass(frozen=True)
class Threshold:
    setting: str
    reason: str | None  # None for the score, which the mix applies
    column: str  # of `pages`
    value: float
    is_minimum: bool
    applies: bool = True

    def _beyond(self, value: float, column: str | None = None) -> str:
        return f"{quoted(column or self.column)} {'<' if self.is_minimum else '>'} {literal(value)}"

    def conditions(self, new: float, table: str = "pages") -> dict[str, str]:
        """Returns the SQL that picks the documents of each of the `CHANGES`. Copies are sought in `table`."""
        before, after = self._beyond(self.value), self._beyond(new)
        if not self.reason:
            lost, gained = f"kept AND {after} AND NOT {before}", f"kept AND {before} AND NOT {after}"
            return dict(zip(CHANGES, (lost, gained, lost, gained), strict=True))
        dropped = f"failed_rules = 0 AND {after} AND NOT {before}"
        passed = f"failed_rules = 1 AND {before} AND NOT {after}"
        lost, ways_in = f"kept AND {after}", [passed]
        if self.column == FILTER_WORDS:  # deduplication asks for as many words again, after its cuts
            lost = f"kept AND {self._beyond(new, WORDS)}"
            ways_in.append(f"reason = '{REPEATED_PASSAGE}' AND {WORDS} >= {literal(max(1, new))}")
        ways_in.append(f"NOT {after} AND duplicate_of IN (SELECT doc_id FROM {table} WHERE kept AND {after})")
        either = "\n        OR ".join(f"({way})" for way in ways_in)
        gained = f"""{FILTER_WORDS} >= 0 AND draw IN (
    SELECT min(draw) FROM {table}
    WHERE {FILTER_WORDS} >= 0 AND ({either})
    GROUP BY coalesce(duplicate_of, likeness::VARCHAR))"""
        return dict(zip(CHANGES, (lost, gained, dropped, passed), strict=True))


def thresholds_of(catalog: Catalog, source: str) -> list[Threshold]:
    recipe, filters = catalog.recipe, catalog.profile(source).filters
    found = [
        Threshold(
            rule.key(recipe, source),
            rule.name,
            FILTER_WORDS if rule.signal == WORDS else rule.signal,
            rule.threshold(filters),
            rule.is_minimum,
            rule.is_enabled(filters) and not filters.keep_only_rejects,
        )
        for rule in rules_of(filters)
    ]
    if not (corpus := recipe.corpora.get(source)):
        found.append(Threshold(MIN_SCORE, None, SCORE, recipe.mix.min_score, True))
    elif corpus.min_score is not None:
        found.append(Threshold(f"extra.{source}.min_score", None, SCORE, corpus.min_score, True))
    return found


def movable(catalog: Catalog, pages: Pages) -> list[Threshold]:
    """Of sources that share their settings, as the crawls do."""
    every = thresholds_of(catalog, pages.sources[0]) if pages.parts else []
    return [threshold for threshold in every if threshold.applies and threshold.column in pages.measures]


def named(catalog: Catalog, pages: Pages, setting: str) -> Threshold:
    if found := [threshold for threshold in movable(catalog, pages) if threshold.setting == setting]:
        return found[0]
    raise BadRequest(f"{setting} is no threshold that applies to these documents.")


def number(given: str, name: str) -> float:
    try:
        value = float(given)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadRequest(f"{name} must be a number such as 2.5, but is {given}.")
    return value


def effect(pages: Pages, threshold: Threshold, new: float, crawl: str | None) -> Row:
    """Returns the documents and the words of each of the `CHANGES`, and of the corpus as it is."""
    now = "kept" if threshold.reason else f"kept AND {SCORE} >= {literal(threshold.value)}"
    conditions = {"now": now} | threshold.conditions(new)
    own = f" AND crawl = {literal(crawl)}" if crawl else ""
    query = " UNION ALL ".join(
        f"SELECT '{name}' AS name, count(*) AS documents, coalesce(sum({WORDS}), 0)::BIGINT AS words "
        f"FROM pages WHERE {FILTER_WORDS} >= 0 AND {condition}{own}"
        for name, condition in conditions.items()
    )
    return {row["name"]: row for row in pages.rows(query)}


def _histogram(threshold: Threshold, values: pl.Series) -> Row:
    numbers = np.sort(values.drop_nulls().cast(pl.Float64).to_numpy())
    numbers = numbers[np.isfinite(numbers)]
    low, high = (numbers[0], numbers[-1]) if len(numbers) else (0, 0)
    whole = isinstance(threshold.value, int) and bool((numbers[:1000] % 1 == 0).all()) and high > 1
    high = TOP_SCORE if threshold.column == SCORE else high
    edges = scales.edges(float(low), float(high), threshold.value, whole)
    counts = np.diff([*np.searchsorted(numbers, edges[:-1]), len(numbers)]).tolist()
    uppers: list[float | None] = [*edges[1:-1], None]
    bars = [{"from": a, "below": b, "count": n} for a, b, n in zip(edges[:-1], uppers, counts, strict=True)]
    return {"threshold": threshold, "edges": edges, "bars": bars, "documents": len(numbers)}


def histograms(pages: Pages, thresholds: list[Threshold]) -> list[Row]:
    """Of the documents that reached the filters. A signal that none of them has is left out."""
    wanted = ", ".join(map(quoted, dict.fromkeys(threshold.column for threshold in thresholds)))
    frame = pages.frame(f"SELECT {wanted} FROM pages WHERE {FILTER_WORDS} >= 0") if wanted else pl.DataFrame()
    charts = (_histogram(threshold, frame[threshold.column]) for threshold in thresholds)
    return [chart for chart in charts if chart["documents"]]

"""The thresholds that a slider can move, and what moving one would do to the corpus."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from elmod_assets.curate.dedup.passages import REPEATED_PASSAGE
from elmod_assets.curate.rules import OWN, Rule, rules_of
from elmod_assets.errors import BadRequest
from elmod_assets.lineage.explorer import scales
from elmod_assets.lineage.explorer.columns import FILTER_WORDS, REACHED_FILTERS, SCORE, WORDS
from elmod_assets.lineage.explorer.index import Pages
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.quality.scores import TOP_SCORE
from elmod_assets.recipe.fields import Settings
from elmod_assets.recipe.yaml_file import problem_in
from elmod_assets.store.stage import Catalog

Row = dict[str, Any]
_MIN_SCORE = Rule("mix", "min_score", "min_score", SCORE)  # the mix applies it, and not the filters


@dataclass(frozen=True)
class Threshold:
    """A rule as it is set for one source."""

    rule: Rule
    setting: str  # as --set names it
    section: Settings  # the part of the recipe that has the setting
    applies: bool = True

    @property
    def value(self) -> float:
        return getattr(self.section, self.rule.setting)

    @property
    def is_filter(self) -> bool:
        return self.rule is not _MIN_SCORE

    @property
    def column(self) -> str:
        """The column of `pages` that the rule compares."""
        return FILTER_WORDS if self.rule.signal == WORDS else self.rule.signal

    def parse(self, given: str) -> float:
        """Returns a new value for the setting, and refuses one that a recipe would refuse."""
        new = number(given, self.setting)
        try:
            type(self.section).model_validate(dict(self.section) | {self.rule.setting: new})
        except ValidationError as error:
            raise BadRequest(
                f"{self.setting} cannot be {new:.15g}: {problem_in(error.errors()[0])}."
            ) from None
        return new

    def _fails(self, value: float, column: str | None = None) -> str:
        """Returns the SQL that picks the documents which the rule drops at this value."""
        return f"{quoted(column or self.column)} {'<' if self.rule.is_minimum else '>'} {literal(value)}"

    def conditions(self, new: float, table: str = "pages") -> dict[str, str]:
        """Returns the SQL that picks the documents whose fate a new value changes.

        `lost` and `gained` are those of the corpus, `newly_dropped` and `newly_passed` those of the filters.
        Duplicates are sought in `table`.
        """
        before = self._fails(self.value)
        after = self._fails(new)
        if not self.is_filter:
            lost = f"kept AND {after} AND NOT {before}"
            gained = f"kept AND {before} AND NOT {after}"
            return {"lost": lost, "gained": gained, "newly_dropped": lost, "newly_passed": gained}
        dropped = f"failed_rules = 0 AND {after} AND NOT {before}"
        passed = f"failed_rules = 1 AND {before} AND NOT {after}"
        lost = f"kept AND {after}"
        ways_in = [passed]
        if self.column == FILTER_WORDS:  # deduplication asks for as many words again, after its cuts
            lost = f"kept AND {self._fails(new, WORDS)}"
            ways_in.append(f"reason = '{REPEATED_PASSAGE}' AND {WORDS} >= {literal(max(1, new))}")
        # A duplicate takes the place of a document that is lost.
        ways_in.append(f"NOT {after} AND duplicate_of IN (SELECT doc_id FROM {table} WHERE kept AND {after})")
        either = "\n        OR ".join(f"({way})" for way in ways_in)
        # Of several copies, only one is gained.
        gained = f"""{REACHED_FILTERS} AND draw IN (
    SELECT min(draw) FROM {table}
    WHERE {REACHED_FILTERS} AND ({either})
    GROUP BY coalesce(duplicate_of, likeness::VARCHAR))"""
        return {"lost": lost, "gained": gained, "newly_dropped": dropped, "newly_passed": passed}


def thresholds_of(catalog: Catalog, source: str) -> list[Threshold]:
    """Returns the source's filter thresholds, and its minimum score if it has one."""
    recipe = catalog.recipe
    filters = catalog.profile(source).filters
    found = []
    for rule in rules_of(filters):
        section = filters.signals[rule.signal] if rule.stage == OWN else getattr(filters, rule.stage)
        applies = rule.is_enabled(filters) and not filters.keep_only_rejects
        found.append(Threshold(rule, rule.key(recipe, source), section, applies))
    corpus = recipe.corpora.get(source)
    if not corpus:
        found.append(Threshold(_MIN_SCORE, "mix.min_score", recipe.mix))
    elif corpus.min_score is not None:
        found.append(Threshold(_MIN_SCORE, f"extra.{source}.min_score", corpus))
    return found


def movable(catalog: Catalog, pages: Pages) -> list[Threshold]:
    """Returns the thresholds that get a slider. The sources must share their settings, as the crawls do."""
    every = thresholds_of(catalog, pages.sources[0]) if pages.parts else []
    return [threshold for threshold in every if threshold.applies and threshold.column in pages.measures]


def named(catalog: Catalog, pages: Pages, setting: str | None) -> Threshold:
    for threshold in movable(catalog, pages):
        if threshold.setting == setting:
            return threshold
    raise BadRequest(f"{setting or 'An empty setting'} is no threshold that applies to these documents.")


def number(given: str, name: str) -> float:
    """Parses a finite number. `name` is for the error."""
    try:
        value = float(given)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadRequest(f"{name} must be a number such as 2.5, but is {given or 'empty'}.")
    return value


def effect(pages: Pages, threshold: Threshold, new: float, crawl: str | None) -> Row:
    """Counts the documents and the words for each of `Threshold.conditions`, and for the corpus `now`."""
    now = "kept" if threshold.is_filter else f"kept AND {SCORE} >= {literal(threshold.value)}"
    conditions = {"now": now} | threshold.conditions(new)
    in_crawl = f" AND crawl = {literal(crawl)}" if crawl else ""
    query = " UNION ALL ".join(
        f"SELECT '{name}' AS name, count(*) AS documents, coalesce(sum({WORDS}), 0)::BIGINT AS words "
        f"FROM pages WHERE {REACHED_FILTERS} AND {condition}{in_crawl}"
        for name, condition in conditions.items()
    )
    return {row["name"]: row for row in pages.rows(query)}


def _edges(threshold: Threshold, numbers: np.ndarray) -> list[float]:
    """Returns the edges of the bars for these sorted values, which are the slider's stops too."""
    low, high = (float(numbers[0]), float(numbers[-1])) if len(numbers) else (0, 0)
    takes_integers = type(threshold.section).model_fields[threshold.rule.setting].annotation is int
    has_integers = isinstance(threshold.value, int) and bool((numbers[:1000] % 1 == 0).all()) and high > 1
    whole = takes_integers or has_integers
    if threshold.column == SCORE:
        return [edge for edge in scales.edges(low, TOP_SCORE, threshold.value, whole) if edge <= TOP_SCORE]
    return scales.edges(low, high, threshold.value, whole)


def _histogram(threshold: Threshold, values: pl.Series) -> Row:
    numbers = np.sort(values.drop_nulls().cast(pl.Float64).to_numpy())
    numbers = numbers[np.isfinite(numbers)]
    edges = _edges(threshold, numbers)
    counts = np.diff([*np.searchsorted(numbers, edges[:-1]), len(numbers)]).tolist()
    bars = scales.bars(edges[:-1], counts)
    return {"threshold": threshold, "edges": edges, "bars": bars, "documents": len(numbers)}


def histograms(pages: Pages, thresholds: list[Threshold]) -> list[Row]:
    """Returns a chart for each threshold whose signal any document that reached the filters has."""
    if not thresholds:
        return []
    columns = ", ".join(map(quoted, dict.fromkeys(threshold.column for threshold in thresholds)))
    frame = pages.frame(f"SELECT {columns} FROM pages WHERE {REACHED_FILTERS}")
    charts = (_histogram(threshold, frame[threshold.column]) for threshold in thresholds)
    return [chart for chart in charts if chart["documents"]]

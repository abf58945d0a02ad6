"""The rules that drop documents. Each compares a signal with a setting."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from elmod_assets.recipe.curation import Filters
from elmod_assets.recipe.profile import SourceFilters
from elmod_assets.recipe.settings import Recipe
from elmod_assets.recipe.signals import Signal
from elmod_assets.store.funnel import decision

OWN = "signals"  # the step of the funnel in which the recipe's own signals drop documents


@dataclass(frozen=True)
class Rule:
    stage: str
    name: str
    setting: str  # in the stage's section of `filters`, or in the signal's own; it begins with min or max
    signal: str  # a column of filtered_shards

    def key(self, recipe: Recipe, source: str) -> str:
        """Returns the rule's setting for that source, as --set names it."""
        corpus = recipe.corpora.get(source)
        section = ""
        if corpus:
            section = f"extra.{source}." if source in recipe.extra else f"{source}."
        if self.stage != OWN:
            return f"{section}filters.{self.stage}.{self.setting}"
        is_inherited = not corpus or self.signal not in corpus.signals
        return f"{'' if is_inherited else section}signals.{self.signal}.{self.setting}"

    def is_enabled(self, filters: Filters) -> bool:
        return self.stage == OWN or getattr(filters, self.stage).enabled

    @property
    def is_minimum(self) -> bool:
        return self.setting.startswith("min")

    def threshold(self, filters: Filters) -> Any:
        section = own_signals(filters)[self.signal] if self.stage == OWN else getattr(filters, self.stage)
        return getattr(section, self.setting)

    def fires(self, filters: Filters) -> pl.Expr:
        value, threshold = pl.col(self.signal), self.threshold(filters)
        beyond = value < threshold if self.is_minimum else value > threshold
        return beyond & self.is_enabled(filters)

    def decision(self, filters: Filters) -> pl.Expr:
        return decision(self.stage, self.name, pl.col(self.signal), self.threshold(filters))


RULES = (
    Rule("line", "repeated_lines", "max_repeated_share", "repeated_share"),
    Rule("line", "too_much_cut", "max_cut_share", "cut_share"),
    Rule("line", "cluttered", "max_clutter_share", "clutter_share"),
    Rule("document", "too_few_words", "min_words", "words"),
    Rule("document", "words_too_short", "min_mean_word_length", "mean_word_length"),
    Rule("document", "words_too_long", "max_mean_word_length", "mean_word_length"),
    Rule("document", "few_letter_words", "min_letter_word_share", "letter_word_share"),
    Rule("document", "low_stop_word_share", "min_stop_word_share", "stop_word_share"),
    Rule("document", "few_stop_words", "min_stop_words", "stop_words"),
    Rule("document", "bullet_lines", "max_bullet_share", "bullet_share"),
    Rule("document", "ellipsis_lines", "max_ellipsis_share", "ellipsis_share"),
    Rule("document", "garbled", "max_garbled_share", "garbled_share"),
    Rule("document", "dialect", "max_dialect_share", "dialect_share"),
    Rule("document", "junk", "max_junk", "junk"),
    Rule("profanity", "profanity", "max_share", "profanity_share"),
)
STEPS = ("line", "document", "url", "profanity")


def own_signals(filters: Filters) -> dict[str, Signal]:
    return filters.signals if isinstance(filters, SourceFilters) else {}


def rules_of(filters: Filters) -> list[Rule]:
    """Returns the built-in rules, and one for each threshold of the source's own signals."""
    own = (Rule(OWN, name, bound, name) for name in own_signals(filters) for bound in ("min", "max"))
    return [*RULES, *(rule for rule in own if rule.threshold(filters) is not None)]


def stages_of(filters: Filters) -> tuple[str, ...]:
    return (*STEPS, OWN) if own_signals(filters) else STEPS


def measuring_settings(filters: Filters) -> dict[str, Any]:
    """Returns the settings that the built-in signals depend on. The others are only thresholds."""
    compared: dict[str, Any] = {"line": set(), "document": {"enabled"}, "profanity": {"enabled"}}
    for rule in RULES:
        compared[rule.stage].add(rule.setting)
    return filters.model_dump(exclude=compared | {"url": True, "signals": True})


def document_rules(filters: Filters) -> list[tuple[pl.Expr, pl.Expr]]:
    """Returns each rule's condition with its decision, in the order of the stages."""
    blocked, opt_out = pl.col("blocked"), pl.col("opt_out")
    by_stage: dict[str, list[tuple[pl.Expr, pl.Expr]]] = {stage: [] for stage in stages_of(filters)}
    by_stage["url"] = [
        (blocked.is_not_null() & filters.url.enabled, decision("url", "blocklist", detail=blocked)),
        (opt_out.is_not_null() & filters.url.honour_opt_outs, decision("url", "opt_out", detail=opt_out)),
    ]
    for rule in rules_of(filters):
        by_stage[rule.stage].append((rule.fires(filters), rule.decision(filters)))
    if filters.keep_only_rejects:
        rejected = pl.any_horizontal(fires for fires, _ in (*by_stage.pop("line"), *by_stage["document"]))
        by_stage["document"] = [(~rejected, decision("document", "not_rejected"))]
    return [pair for pairs in by_stage.values() for pair in pairs]

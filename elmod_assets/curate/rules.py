"""The rules that drop documents. Each compares a signal with a setting."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from elmod_assets.recipe.curation import Filters
from elmod_assets.store.funnel import decision


@dataclass(frozen=True)
class Rule:
    stage: str
    name: str
    setting: str  # in the stage's section of `filters`; it begins with min_ or max_
    signal: str  # a column of filtered_shards

    def threshold(self, filters: Filters) -> Any:
        return getattr(getattr(filters, self.stage), self.setting)

    def fires(self, filters: Filters) -> pl.Expr:
        value, threshold = pl.col(self.signal), self.threshold(filters)
        beyond = value < threshold if self.setting.startswith("min_") else value > threshold
        return beyond & getattr(filters, self.stage).enabled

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
STAGES = ("line", "document", "url", "profanity")


def document_rules(filters: Filters) -> list[tuple[pl.Expr, pl.Expr]]:
    """Each condition with its decision, in the order of the stages."""
    blocked, opt_out = pl.col("blocked"), pl.col("opt_out")
    by_stage: dict[str, list[tuple[pl.Expr, pl.Expr]]] = {stage: [] for stage in STAGES}
    by_stage["url"] = [
        (blocked.is_not_null() & filters.url.enabled, decision("url", "blocklist", detail=blocked)),
        (opt_out.is_not_null() & filters.url.honour_opt_outs, decision("url", "opt_out", detail=opt_out)),
    ]
    for rule in RULES:
        by_stage[rule.stage].append((rule.fires(filters), rule.decision(filters)))
    if filters.keep_only_rejects:
        rejected = pl.any_horizontal(fires for fires, _ in (*by_stage.pop("line"), *by_stage["document"]))
        by_stage["document"] = [(~rejected, decision("document", "not_rejected"))]
    return [pair for pairs in by_stage.values() for pair in pairs]

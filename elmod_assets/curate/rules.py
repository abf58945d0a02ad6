"""The filter's rules. A line rule is an expression; a document rule compares a signal with a setting."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from elmod_assets.recipe.curation import Filters, LineFilter
from elmod_assets.store.funnel import decision


def _has(words: list[str], whole: bool) -> pl.Expr:
    """In a line, where a word begins: `cookie` finds Cookies, but `drucken` does not find beeindrucken."""
    spellings = (re.escape(word.lower()).replace("email", "e-?mail").replace("\\ ", " ") for word in words)
    return pl.col("line").str.contains(r"(?i)\b(?:" + "|".join(spellings) + (r")\b" if whole else ")"))


def line_rules(settings: LineFilter) -> dict[str, pl.Expr]:
    """Over the columns of `measure_lines`. The first rule that holds names the cut."""
    words, letters, digits = pl.col("words"), pl.col("letters"), pl.col("digits")
    short = words <= settings.short_line_words
    run = pl.struct("doc", short.alias("short")).rle_id()
    keyword = pl.lit(False)
    for trigger, companions in settings.keywords.items():
        if companions:
            both = _has([trigger], whole=False) & _has(companions, whole=False)
            keyword |= (words <= settings.keyword_line_words) & both
        else:
            keyword |= (words <= settings.trigger_line_words) & _has([trigger], whole=True)
    return {
        "repeated_line": ~pl.struct("doc", pl.col("line").str.strip_chars()).is_first_distinct(),
        "digit_line": digits > settings.max_digit_share * (digits + letters),
        "capital_line": (pl.col("capitals") > settings.max_capital_share * letters)
        & (pl.col("capital_words") > settings.max_capital_words),
        "short_lines": short & (pl.len().over(run) >= settings.short_run_lines),
        "keyword_line": keyword,
    }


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
    Rule("document", "too_few_words", "min_words", "words"),
    Rule("document", "words_too_short", "min_mean_word_length", "mean_word_length"),
    Rule("document", "words_too_long", "max_mean_word_length", "mean_word_length"),
    Rule("document", "few_letter_words", "min_letter_word_share", "letter_word_share"),
    Rule("document", "low_stop_word_share", "min_stop_word_share", "stop_word_share"),
    Rule("document", "few_stop_words", "min_stop_words", "stop_words"),
    Rule("document", "bullet_lines", "max_bullet_share", "bullet_share"),
    Rule("document", "ellipsis_lines", "max_ellipsis_share", "ellipsis_share"),
    Rule("document", "garbled", "max_garbled_share", "garbled_share"),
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

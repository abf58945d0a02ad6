"""The rules that reject a rewrite, in their order."""

import polars as pl

from elmod_assets.recipe.language import Language
from elmod_assets.recipe.learning import Rephrase
from elmod_assets.store.funnel import decision, with_verdict
from elmod_assets.synthetic import checks
from elmod_assets.synthetic.content import findings_of
from elmod_assets.text.lines import count_words

STEP = "rephrase"
_MAX_FOREIGN_SHARE = 0.1
_FINDINGS = pl.Schema(
    {
        "task_talk": pl.Boolean(),
        "source_share": pl.Float64(),
        "odd_share": pl.Float64(),
        "wrong_article_share": pl.Float64(),
        "new_numbers": pl.List(pl.String),
        "new_names": pl.List(pl.String),
    }
)
Rule = tuple[pl.Expr, pl.Expr]  # a condition, and the decision that it leads to


def instruction_of(style: str, language: Language) -> str:
    return f"{language.prompts.styles[style]} {language.prompts.rules}"


def _above(reason: str, value: pl.Expr, highest: float) -> Rule:
    return value > highest, decision(STEP, reason, value, highest)


def _below(reason: str, value: pl.Expr, lowest: float) -> Rule:
    return value < lowest, decision(STEP, reason, value, lowest)


def _form_rules(settings: Rephrase) -> list[Rule]:
    return [
        (pl.col("refusal"), decision(STEP, "refusal")),
        _above("other_language", pl.col("foreign"), _MAX_FOREIGN_SHARE),
        (checks.has_new_script(pl.col("text"), pl.col("source")), decision(STEP, "other_language")),
        _above("loop", pl.col("loops"), settings.max_loop_share),
        _below("too_short", pl.col("words"), settings.min_words),
        _below("much_shorter", pl.col("ratio"), settings.min_length_ratio),
        _above("mere_copy", pl.col("copied"), settings.max_copied_share),
    ]


def _content_rules(settings: Rephrase) -> list[Rule]:
    """No decision quotes the rewrite, since a rejected one is not stored."""
    return [
        (pl.col("task_talk"), decision(STEP, "task_talk")),
        _below("other_subject", pl.col("source_share"), settings.min_source_share),
        _above("garbled", pl.col("odd_share"), settings.max_odd_share),
        _above("wrong_articles", pl.col("wrong_article_share"), settings.max_wrong_article_share),
        _above("new_numbers", pl.col("new_numbers").list.len(), settings.max_new_numbers),
        _above("new_names", pl.col("new_names").list.len(), settings.max_new_names),
    ]


def with_verdicts(rewrites: pl.DataFrame, settings: Rephrase, language: Language) -> pl.DataFrame:
    """Adds the verdicts. It reads each rewrite's `text`, `source`, `style` and its request's `failure`."""
    texts, sources = rewrites["text"], rewrites["source"]
    frame = rewrites.with_columns(
        refusal=pl.Series([checks.is_refusal(text, language.prompts) for text in texts]),
        foreign=pl.Series([checks.foreign_share(text, language) if text else 0.0 for text in texts]),
        words=count_words(texts),
        ratio=count_words(texts) / count_words(sources),
        loops=checks.loop_shares(texts),
        copied=checks.copied_shares(texts, sources, 8),
    )
    rules = _form_rules(settings)
    if settings.check_content:
        findings = [
            findings_of(text, source, instruction_of(style, language), language)._asdict()
            for text, source, style in rewrites.select("text", "source", "style").iter_rows()
        ]
        frame = frame.hstack(pl.DataFrame(findings, _FINDINGS))
        rules += _content_rules(settings)
    failed = pl.col("failure").is_not_null()
    answered = [(fires & ~failed, outcome) for fires, outcome in rules]
    return with_verdict(frame, [(failed, decision(STEP, pl.col("failure"))), *answered])

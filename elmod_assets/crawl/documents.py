"""From a batch of records to rows: their text in one spelling, and a verdict on each."""

import polars as pl

from elmod_assets.crawl.record import Record
from elmod_assets.crawl.takedowns import TAKEDOWN, cover
from elmod_assets.crawl.url_masking import with_masked_urls
from elmod_assets.recipe.language import Language
from elmod_assets.store.funnel import PASSED, decision, with_verdict
from elmod_assets.store.takedowns import Takedowns
from elmod_assets.text.lines import count_words
from elmod_assets.text.normalize import language_of, normalized

_COLUMNS = {
    **dict.fromkeys(
        ("doc_id", "url", "date", "source_id", "metadata", "opt_out", "text", "stage", "reason", "detail"),
        pl.String,
    ),
    **dict.fromkeys(("value", "threshold"), pl.Float64),
    "offset": pl.UInt64,
    "truncated": pl.Boolean,
}


def to_documents(
    records: list[Record], language: Language, takedowns: Takedowns | None = None
) -> pl.DataFrame:
    """Returns a row for each record, with its URL masked, its text normalized, and its verdict."""
    frame = pl.DataFrame({name: [getattr(record, name) for record in records] for name in _COLUMNS}, _COLUMNS)
    frame = with_masked_urls(frame)
    text = pl.col("text")
    frame = frame.with_columns(normalized(text) if language.code else text.str.replace_all("\r\n", "\n"))
    detected = [language_of(page) if page and language.code else None for page in frame["text"]]
    frame = frame.with_columns(detected=pl.Series(detected, dtype=pl.String))
    dropped_by_reader = decision(*map(pl.col, ("stage", "reason", "value", "threshold", "detail")))
    rules = [
        (pl.col("reason").is_not_null(), dropped_by_reader),
        (
            pl.lit(cover(takedowns or Takedowns(), frame["url"], frame["text"])),
            decision("extract", TAKEDOWN),
        ),
        (~text.str.contains(r"\S"), decision("extract", "no_text")),
        (
            pl.col("detected") != pl.lit(language.code, pl.String),
            decision("language", "other_language", detail=pl.col("detected")),
        ),
    ]
    frame = with_verdict(frame, rules).with_columns(pl.when(PASSED).then(pl.col("text", "metadata")))
    return frame.with_columns(words=count_words(frame["text"]))

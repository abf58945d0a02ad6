"""From a batch of records to rows: one spelling of the text, and a verdict on its language."""

import unicodedata

import polars as pl
from resiliparse.parse.lang import detect_fast

from elmod_assets.crawl.record import Record
from elmod_assets.crawl.takedowns import TAKEDOWN, Takedowns
from elmod_assets.crawl.urls import EMAIL_IN_URL, LOGIN_IN_URL
from elmod_assets.curate.lines import count_words
from elmod_assets.curate.spans import PLACEHOLDERS
from elmod_assets.recipe.language import Language
from elmod_assets.store.funnel import decision, with_verdict

_COLUMNS = {
    **dict.fromkeys(("url", "date", "source_id", "opt_out", "text", "stage", "reason", "detail"), pl.String),
    **dict.fromkeys(("value", "threshold"), pl.Float64),
    "offset": pl.UInt64,
    "truncated": pl.Boolean,
}
# Control characters, soft hyphens, zero-width spaces, direction marks and icon fonts' private code points.
_INVISIBLE = (
    r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\ue000-\uf8ff]"
)
_LANGUAGE_SAMPLE = 20_000


def _composed(texts: pl.Series) -> pl.Series:
    """Python first looks whether a text needs it, and so takes a tenth of Polars' time."""
    return pl.Series(
        [text and unicodedata.normalize("NFC", text) for text in texts.to_list()], dtype=pl.String
    )


def normalized(text: pl.Expr) -> pl.Expr:
    return (
        text.str.replace_all(_INVISIBLE, "")
        .str.replace_all(r"\r\n?|[\x0b\x0c\x85\u2028\u2029]", "\n")
        .str.replace_all(r"[\xa0\u2000-\u200a\u202f]", " ")
        .str.replace_all(r"[ \t]+\n", "\n")
        .str.replace_all(r"\n{3,}", "\n\n")
        .str.strip_chars()
        .map_batches(_composed, pl.String, is_elementwise=True)
    )


def language_of(text: str) -> str:
    return detect_fast(text[:_LANGUAGE_SAMPLE])[0]


def to_documents(
    records: list[Record], language: Language, takedowns: Takedowns | None = None
) -> pl.DataFrame:
    frame = pl.DataFrame({name: [getattr(record, name) for record in records] for name in _COLUMNS}, _COLUMNS)
    text, url = pl.col("text"), pl.col("url").str.replace(LOGIN_IN_URL, "://")
    if frame["url"].str.contains("@|%40").any():  # the pattern takes long to compile
        frame = frame.with_columns(url.str.replace_all(EMAIL_IN_URL, PLACEHOLDERS["email"]))
    frame = frame.with_columns(normalized(text) if language.code else text.str.replace_all("\r\n", "\n"))
    detected = [language_of(page) if page and language.code else None for page in frame["text"]]
    frame = frame.with_columns(detected=pl.Series(detected, dtype=pl.String))
    earlier = decision(*map(pl.col, ("stage", "reason", "value", "threshold", "detail")))
    rules = [
        (pl.col("reason").is_not_null(), earlier),
        (
            pl.lit((takedowns or Takedowns()).cover(frame["url"], frame["text"])),
            decision("extract", TAKEDOWN),
        ),
        (~text.str.contains(r"\S"), decision("extract", "no_text")),
        (
            pl.col("detected") != pl.lit(language.code, pl.String),
            decision("language", "other_language", detail=pl.col("detected")),
        ),
    ]
    frame = with_verdict(frame, rules).with_columns(text=pl.when(pl.col("reason").is_null()).then(text))
    return frame.with_columns(words=count_words(frame["text"]))

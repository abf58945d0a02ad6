"""One spelling of a text, and its language."""

import unicodedata

import polars as pl
from resiliparse.parse.lang import detect_fast

# Control characters, soft hyphens, zero-width spaces, direction marks and icon fonts' private code points.
_INVISIBLE = (
    r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\ue000-\uf8ff]"
)
_LANGUAGE_SAMPLE = 20_000


def _composed(texts: pl.Series) -> pl.Series:
    """Returns the texts in NFC. Python first looks whether one needs it, and is ten times Polars' speed."""
    return pl.Series(
        [text and unicodedata.normalize("NFC", text) for text in texts.to_list()], dtype=pl.String
    )


def normalized(text: pl.Expr) -> pl.Expr:
    """Returns the text in NFC, without invisible characters, and with plain spaces and line breaks."""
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
    """Returns the code of the text's language, such as "de"."""
    return detect_fast(text[:_LANGUAGE_SAMPLE])[0]

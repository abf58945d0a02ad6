"""Measuring a batch of documents: the lines to cut, and the signals that the document rules compare."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from elmod_assets.curate.rules import line_rules
from elmod_assets.recipe.curation import Filters
from elmod_assets.text.lines import measure_lines
from elmod_assets.text.spans import applied, by_document
from elmod_assets.text.words import Words

# The replacement character, and UTF-8 that was once read as Windows-1252: Ã¤ for ä, â€ž for „.
_GARBLED = r"\ufffd|Ã[\xa1-\xbf„–œŸ]|â€"


def _share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return (part / whole).fill_nan(0)


def _line_signals(lines: pl.DataFrame) -> pl.DataFrame:
    stays = pl.col("rule").is_null()
    ellipsis = pl.col("line").str.strip_chars_end(" \t)]").str.tail(3).str.contains(r"…$|\.\.\.")
    parts = {
        "lines": pl.lit(1),
        "repeated": pl.col("rule").eq_missing("repeated_line"),
        "all_words": pl.col("words"),
        "left": stays,
        "ellipsis": ellipsis & stays,
        **{name: pl.col(name) * stays for name in ("words", "word_characters", "letter_words", "bullet")},
    }
    sums = lines.select("doc", **parts).group_by("doc").agg(pl.all().cast(pl.Int64).sum())
    c = pl.col
    return sums.select(
        "doc",
        "words",
        repeated_share=_share(c("repeated"), c("lines")),
        cut_share=_share(c("all_words") - c("words"), c("all_words")),
        mean_word_length=_share(c("word_characters"), c("words")),
        letter_word_share=_share(c("letter_words"), c("words")),
        bullet_share=_share(c("bullet"), c("left")),
        ellipsis_share=_share(c("ellipsis"), c("left")),
    )


def _profane_words(words: Words, entries: Sequence[str], harmless: Sequence[str]) -> np.ndarray:
    """Per text. An entry with a symbol in it, such as s&m, would match its bare letters and is left out."""
    spared = {word.lower() for word in harmless}
    usable = pl.Series(
        [e for e in entries if e not in spared and re.fullmatch(r"[\w' -]+", e)], dtype=pl.String
    )
    lengths, total = Words.of(usable).lengths, np.zeros(len(words.lengths), np.int64)
    for n in map(int, np.unique(lengths[lengths > 0])):
        total += n * words.ngrams(n).count(np.unique(Words.of(usable.filter(lengths == n)).ngrams(n).hashes))
    return total


def measure(texts: pl.Series, filters: Filters, profanity: Sequence[str]) -> pl.DataFrame:
    """One row per text: `cuts`, and the signals of what they leave."""
    lines = measure_lines(texts, filters.line.capital_word_letters)
    rules = line_rules(filters.line) if filters.line.enabled else {}
    named = [pl.when(fires).then(pl.lit(name)) for name, fires in rules.items()]
    lines = lines.with_columns(rule=pl.coalesce(*named, pl.lit(None, pl.String)))
    cuts = by_document(lines.drop_nulls("rule"), len(texts))
    cleaned = applied(texts, cuts)
    words = Words.of(cleaned)
    counted = pl.DataFrame(
        {
            "doc": np.arange(len(texts), dtype=np.int32),
            "cuts": cuts,
            "hashed": words.lengths,
            "stop_words": words.count(np.unique(Words.of(filters.document.stop_words).hashes)),
            "profane": _profane_words(words, profanity, filters.profanity.harmless),
            "garbled": cleaned.str.count_matches(_GARBLED),
        }
    )
    frame = counted.join(_line_signals(lines), "doc", "left", maintain_order="left").fill_null(0)
    return frame.with_columns(
        stop_word_share=_share(pl.col("stop_words"), pl.col("hashed")),
        profanity_share=_share(pl.col("profane"), pl.col("hashed")),
        garbled_share=pl.col("garbled") / pl.col("hashed").clip(1),
    ).drop("doc", "hashed", "profane", "garbled")

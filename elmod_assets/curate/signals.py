"""Measuring a batch of documents: the lines to cut, and the signals that the document rules compare."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from elmod_assets.curate.junk import bundled_model, junk_of, running_text
from elmod_assets.curate.line_rules import with_cuts
from elmod_assets.recipe.curation import Filters
from elmod_assets.text.lines import measure_lines
from elmod_assets.text.markup import CODE, FORMULA, ITEM, PARAGRAPH, TABLE
from elmod_assets.text.spans import applied, by_document
from elmod_assets.text.words import Hashes, Words

# The replacement character, and UTF-8 that was once read as Windows-1252: Ã¤ for ä, â€ž for „.
_GARBLED = r"\ufffd|Ã[\xa1-\xbf„–œŸ]|â€"
_LITTLE_PROSE = 10  # words; with fewer, a document is judged by its tables and code too
_LONG_ITEM = 12  # words; an item this long is text, even without a full stop


def _share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    return (part / whole).fill_nan(0)


def _plain_shares() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """Returns for each signal what a line adds to its numerator and denominator. All lines count alike."""
    words, stays = pl.col("words"), pl.col("rule").is_null()
    cut = pl.when(~stays).then(words)
    return {
        "repeated_share": (pl.col("repeated_line"), pl.lit(1)),
        "cut_share": (cut, words),
        "clutter_share": (cut, words),
        "mean_word_length": (pl.when(stays).then("word_characters"), pl.when(stays).then(words)),
        "letter_word_share": (pl.when(stays).then("letter_words"), pl.when(stays).then(words)),
        "bullet_share": (pl.when(stays).then("bullet"), stays),
        "ellipsis_share": (pl.col("has_ellipsis") & stays, stays),
    }


def _is_judged() -> pl.Expr:
    """Whether a line should read like prose. Tables, code and formulas need not, if there is prose."""
    stays = pl.col("rule").is_null()
    is_prose = stays & ~pl.col("kind").is_in([TABLE, CODE, FORMULA])
    return is_prose | (stays & (pl.col("words").filter(is_prose).sum().over("doc") < _LITTLE_PROSE))


def _structured_shares() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """Like `_plain_shares`, but a table, code, a formula, a list or a speaker's name is no flaw."""
    words, stays, kind, judged = pl.col("words"), pl.col("rule").is_null(), pl.col("kind"), pl.col("judged")
    is_sentence = pl.col("is_sentence")
    looks_cluttered = pl.any_horizontal("repeated_line", "digit_line", "capital_line", "short_lines")
    cited = pl.when(is_sentence | (kind != PARAGRAPH)).then("cited_numbers").otherwise(0)
    is_bare_item = (kind == ITEM) & ~is_sentence & (words < _LONG_ITEM)
    return {
        "repeated_share": (
            pl.when(pl.col("repeated_line") & kind.is_in([PARAGRAPH, ITEM])).then(words),
            words,
        ),
        "cut_share": (pl.when(~stays).then(words), words),
        "clutter_share": (pl.when(looks_cluttered & (kind == PARAGRAPH) & ~is_sentence).then(words), words),
        "mean_word_length": (pl.when(judged).then("word_characters"), pl.when(judged).then(words)),
        "letter_word_share": (
            pl.when(judged).then(pl.col("letter_words") + cited),
            pl.when(judged).then(words),
        ),
        "bullet_share": (pl.when(is_bare_item).then(words), pl.when(stays).then(words)),
        "ellipsis_share": (pl.col("has_ellipsis") & judged, stays),
    }


def _line_signals(lines: pl.DataFrame, spare_structure: bool) -> pl.DataFrame:
    """Returns for each document its `words` and the signals that are shares of its lines or words."""
    shares = _structured_shares() if spare_structure else _plain_shares()
    parts = {name: part for name, (part, _) in shares.items()}
    wholes = {f"{name}_of": whole for name, (_, whole) in shares.items()}
    words = pl.when(pl.col("rule").is_null()).then("words")
    sums = lines.select("doc", words, **parts, **wholes).group_by("doc").agg(pl.all().cast(pl.Int64).sum())
    return sums.select("doc", "words", *(_share(pl.col(name), pl.col(f"{name}_of")) for name in shares))


def listed_words(words: Words, entries: Sequence[str]) -> np.ndarray:
    """Returns for each text how many of its words are an entry, or part of one."""
    listed = pl.Series(entries, dtype=pl.String)
    lengths = Words.of(listed).lengths
    total = np.zeros(len(words.lengths), np.int64)
    for n in map(int, np.unique(lengths[lengths > 0])):
        entries_of_n_words = Words.of(listed.filter(lengths == n)).ngrams(n)
        total += n * words.ngrams(n).count(np.unique(entries_of_n_words.hashes))
    return total


def _profane_words(words: Words, entries: Sequence[str], harmless: Sequence[str]) -> np.ndarray:
    """Counts each text's profane words. An entry such as s&m would match bare letters, and is left out."""
    spared = {word.lower() for word in harmless}
    return listed_words(words, [e for e in entries if e not in spared and re.fullmatch(r"[\w' -]+", e)])


def _stop_word_share(words: Words, spared: pl.DataFrame, stop_words: Hashes) -> np.ndarray:
    """Returns each text's share of stop words, among its words outside the `spared` lines."""
    spared_words, docs, texts = Words.of(spared["line"]), spared["doc"].to_numpy(), len(words.lengths)
    found = words.count(stop_words) - np.bincount(docs, spared_words.count(stop_words), texts)
    return found / np.maximum(1, words.lengths - np.bincount(docs, spared_words.lengths, texts))


def _junk(lines: pl.DataFrame, texts: int, model: str | None) -> np.ndarray:
    if model is None:
        return np.zeros(texts)
    return junk_of(running_text(lines.filter(pl.col("rule").is_null()), texts), bundled_model(model))


def measure(texts: pl.Series, filters: Filters, profanity: Sequence[str]) -> pl.DataFrame:
    """Returns a row for each text: its `cuts`, and the signals of what they leave."""
    lines = measure_lines(texts, filters.line.capital_word_letters, filters.spare_structure)
    lines = with_cuts(lines, filters.line, filters.spare_structure).with_columns(judged=_is_judged())
    cuts = by_document(lines.drop_nulls("rule"), len(texts))
    cleaned = applied(texts, cuts)
    words, stop_words = Words.of(cleaned), np.unique(Words.of(filters.document.stop_words).hashes)
    spared = lines.select("doc", "line").filter(~lines["judged"] & lines["rule"].is_null())
    counted = pl.DataFrame(
        {
            "doc": np.arange(len(texts), dtype=np.int32),
            "cuts": cuts,
            "hashed": words.lengths,
            "stop_words": words.count(stop_words),
            "stop_word_share": _stop_word_share(words, spared, stop_words),
            "dialect": words.count(np.unique(Words.of(filters.document.dialect_words).hashes)),
            "profane": _profane_words(words, profanity, filters.profanity.harmless),
            "garbled": cleaned.str.count_matches(_GARBLED),
            "junk": _junk(lines, len(texts), filters.document.junk_model),
        }
    )
    frame = counted.join(
        _line_signals(lines, filters.spare_structure), "doc", "left", maintain_order="left"
    ).fill_null(0)
    return frame.with_columns(
        dialect_share=_share(pl.col("dialect"), pl.col("hashed")),
        profanity_share=_share(pl.col("profane"), pl.col("hashed")),
        garbled_share=pl.col("garbled") / pl.col("hashed").clip(1),
    ).drop("doc", "hashed", "dialect", "profane", "garbled")

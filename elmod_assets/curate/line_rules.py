"""Which lines are cut. Each rule is an expression over the columns of `measure_lines`."""

import re

import polars as pl

from elmod_assets.recipe.curation import LineFilter
from elmod_assets.text.markup import HEADING, PARAGRAPH

_SENTENCE_END = r"""[.!?…][\s"'“”‘’»«)\]*_]*$"""
_PAGE_COUNTER = r"^\W*1\W+2\W+3(?:\W+\d+)*\W*$|^\d{1,3} / \d{1,3}$"
_MIN_REPEATED_WORDS = 4  # a shorter line, such as "Ja", can well be meant twice


def _has(words: list[str], whole: bool) -> pl.Expr:
    """Returns whether one of the words begins a word of the line, or with `whole`, is one.

    So `cookie` finds Cookies, but `drucken` does not find beeindrucken.
    """
    spellings = (re.escape(word.lower()).replace("email", "e-?mail").replace("\\ ", " ") for word in words)
    ending = r"\b" if whole else ""
    return pl.col("line").str.contains(rf"(?i)\b(?:{'|'.join(spellings)}){ending}")


def _keyword_line(settings: LineFilter, spare_structure: bool) -> pl.Expr:
    """Returns whether a line is short and has a trigger word, with a companion if the trigger needs one."""
    words, fires = pl.col("words"), pl.lit(False)
    for trigger, companions in settings.keywords.items():
        if companions:
            triggered = _has([trigger], whole=False)
            cuts = (words <= settings.keyword_line_words) & triggered & _has(companions, whole=False)
            if spare_structure:  # a text about cookies has the trigger in other lines too
                cuts &= ~(triggered & ~cuts).any().over("doc")
        else:
            cuts = (words <= settings.trigger_line_words) & _has([trigger], whole=True)
            if spare_structure:  # "Weniger ist mehr."
                cuts &= ~pl.col("is_sentence") | pl.col("has_ellipsis")
        fires |= cuts
    return fires


def line_rules(settings: LineFilter, spare_structure: bool = False) -> dict[str, pl.Expr]:
    """Returns each rule for lines that look like clutter. The first one that holds names a line's cut."""
    letters, digits = pl.col("letters"), pl.col("digits")
    short = pl.col("words") <= settings.short_line_words
    if spare_structure:
        short &= (pl.col("kind") == PARAGRAPH) & ~pl.col("is_sentence")
    run = pl.struct("doc", short.alias("short")).rle_id()
    line = pl.col("key") if spare_structure else pl.col("line").str.strip_chars()
    return {
        "repeated_line": ~pl.struct("doc", line).is_first_distinct(),
        "digit_line": digits > settings.max_digit_share * (digits + letters),
        "capital_line": (pl.col("capitals") > settings.max_capital_share * letters)
        & (pl.col("capital_words") > settings.max_capital_words),
        "short_lines": short & (pl.len().over(run) >= settings.short_run_lines),
        "keyword_line": _keyword_line(settings, spare_structure),
    }


def _stands_alone() -> pl.Expr:
    """Whether a line is a paragraph by itself, and no line of a poem or an address.

    In a text without blank lines, every line is a paragraph.
    """
    follows = (pl.col("row").diff() == 1) & (pl.col("doc").diff() == 0)
    is_joined = follows.fill_null(False) | follows.shift(-1).fill_null(False)
    has_no_blank_line = (pl.col("row").last() - pl.col("row").first() < pl.len()).over("doc")
    return (pl.col("kind") == PARAGRAPH) & (~is_joined | has_no_blank_line)


def _says_nothing(settings: LineFilter) -> pl.Expr:
    """Returns whether a line looks like clutter, and is no year, price, warning or label either."""
    is_fragment = ~pl.col("is_sentence") & (pl.col("digits") == 0) & ~pl.col("line").str.ends_with(":")
    return (
        pl.col("keyword_line")
        | (pl.col("digit_line") & pl.col("line").str.contains(_PAGE_COUNTER))
        | (pl.col("capital_line") & is_fragment & (pl.col("words") <= settings.trigger_line_words))
        | (pl.col("short_lines") & is_fragment)
    )


def _harmless_cuts(lines: pl.DataFrame, settings: LineFilter) -> pl.Series:
    """Finds clutter before the text and after its last sentence, and a paragraph that repeats the last.

    Within the text, even a single word or number can belong to the lines around it.
    """
    lines = lines.with_columns(alone=_stands_alone())
    lines = lines.with_columns(is_text=~(pl.col("alone") & _says_nothing(settings)))
    row, is_text = pl.col("row"), pl.col("is_text")
    is_whole = pl.col("is_sentence") & (pl.col("kind") != HEADING)
    margins = (
        lines.filter(is_text)
        .group_by("doc")
        .agg(
            first=row.first(),
            last=row.last(),
            begins_well=(is_whole | (pl.col("kind") == HEADING)).first(),
            ends_well=is_whole.last(),
        )
    )
    before = (row < pl.col("first")) & pl.col("begins_well") & ~pl.col("capital_line")  # that is a title
    after = (row > pl.col("last")) & pl.col("ends_well")
    repeats_last = (pl.col("key") == pl.col("key").shift()) & (pl.col("doc").diff() == 0)
    is_repeat = repeats_last & pl.col("alone") & (pl.col("words") >= _MIN_REPEATED_WORDS)
    lines = lines.join(margins, "doc", "left", maintain_order="left")
    return lines.select((before | after | is_repeat).fill_null(False)).to_series()


def with_cuts(lines: pl.DataFrame, settings: LineFilter, spare_structure: bool) -> pl.DataFrame:
    """Adds a column for each rule, and as `rule` the one that cuts a line, if any."""
    end = pl.col("line").str.strip_chars_end(" \t)]").str.tail(3)
    lines = lines.with_columns(
        is_sentence=end.str.contains(_SENTENCE_END), has_ellipsis=end.str.contains(r"…$|\.\.\.")
    )
    rules = line_rules(settings, spare_structure)
    if not settings.enabled:
        return lines.with_columns(**dict.fromkeys(rules, False), rule=pl.lit(None, pl.String))
    lines = lines.with_columns(**rules)
    rule = pl.coalesce(pl.when(name).then(pl.lit(name)) for name in rules)
    if spare_structure:
        rule = pl.when(_harmless_cuts(lines, settings)).then(rule)
    return lines.with_columns(rule=rule)

"""Cleaning what a model wrote, and the reasons to throw it away."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import polars as pl

from elmod_assets.recipe.language import Language, Prompts
from elmod_assets.store.funnel import steps_of
from elmod_assets.store.manifest import Check
from elmod_assets.store.stage import Facts
from elmod_assets.text.normalize import language_of
from elmod_assets.text.words import Words

USABLE, OVER_BUDGET = "output_usable", "over_budget"
_SCRIPTS = "Han Hiragana Katakana Hangul Cyrillic Arabic Hebrew Thai Devanagari".split()
_FENCE = re.compile(r"(?s)^```\w*\n(.*)\n```$")
_RULE = re.compile(r"^(?:[-*_]{3,}\s*)+")
_USUAL_STOP_WORDS = 0.25  # German prose has about twice this share
_PREAMBLE_CHARACTERS, _REFUSAL_CHARACTERS = 250, 300
_PARAGRAPH_CHARACTERS = 200  # the language of anything shorter is a guess


class WriterFacts(Facts):
    model: str


def _is_chatty(line: str, prompts: Prompts) -> bool:
    """Tells a preamble such as "Natürlich!" from a text that begins "Natürlich vorkommende Gase …"."""
    phrase = next((own for own in prompts.preambles if re.match(rf"{re.escape(own)}\b", line)), None)
    if not phrase:
        return False
    next_character = line[len(phrase) : len(phrase) + 1]
    return line.endswith(":") or next_character in ("!", ",", ".", "")


def without_preamble(text: str, prompts: Prompts) -> str:
    """Leaves out first lines such as "Gerne! Hier ist der Text:"."""
    for _ in range(2):
        first, _, rest = text.partition("\n")
        opening = first.lower().strip(" *#")
        if _is_chatty(opening, prompts) and len(first) <= _PREAMBLE_CHARACTERS and rest.strip():
            text = _RULE.sub("", rest.strip())
    return _FENCE.sub(r"\1", text.strip()).strip()


def is_refusal(text: str, prompts: Prompts) -> bool:
    start = text[:_REFUSAL_CHARACTERS].lower().replace("’", "'")
    for phrase in prompts.refusals:
        word_end = r"\b" if phrase[-1].isalnum() else ""
        if re.search(rf"\b{re.escape(phrase)}{word_end}", start):
            return True
    return False


def foreign_share(text: str, language: Language) -> float:
    """Returns the share of the text that is in another language.

    It looks at each paragraph too, since models drift into English halfway.
    """

    def is_foreign(part: str) -> bool:
        if language_of(part) == language.code:
            return False
        # The detector takes some short German for Luxembourgish or Dutch.
        words, stop_words = Words.of([part]), Words.of(language.filters.document.stop_words)
        return words.count(np.unique(stop_words.hashes))[0] < _USUAL_STOP_WORDS * max(1, words.lengths[0])

    if is_foreign(text):
        return 1.0
    paragraphs = [line for line in text.split("\n") if len(line) >= _PARAGRAPH_CHARACTERS]
    return sum(len(paragraph) for paragraph in paragraphs if is_foreign(paragraph)) / len(text)


def has_new_script(texts: pl.Expr, sources: pl.Expr) -> pl.Expr:
    """Returns whether a text has a script that its source lacks. Small models slip in such words."""
    letters = (rf"\p{{{script}}}" for script in _SCRIPTS)
    return pl.any_horizontal(texts.str.contains(own) & ~sources.str.contains(own) for own in letters)


def loop_shares(texts: pl.Series) -> np.ndarray:
    """Of each text's word 4-grams, the share that repeats an earlier one."""
    grams = Words.of(texts).ngrams(4)
    pairs = pl.DataFrame({"doc": grams.owners, "gram": grams.hashes}).unique()
    return 1 - np.maximum(1, np.bincount(pairs["doc"], minlength=len(texts))) / np.maximum(1, grams.lengths)


def copied_shares(texts: pl.Series, sources: pl.Series, n: int) -> np.ndarray:
    """Of each text's word n-grams, the share that stands in its source."""
    grams, known = Words.of(texts).ngrams(n), Words.of(sources).ngrams(n)
    own, theirs = (pl.DataFrame({"doc": g.owners, "gram": g.hashes}) for g in (grams, known))
    shared = own.join(theirs, ["doc", "gram"], "semi")["doc"]
    return np.bincount(shared, minlength=len(texts)) / np.maximum(1, grams.lengths)


def usable(counts: Mapping[str, float], stages: Sequence[str], what: str, section: str) -> Check:
    """Checks that at least half of what the model wrote has passed. `section` is that of its settings."""
    (step,) = steps_of(counts, stages)
    reasons = {reason: n for reason, n in step.dropped.items() if reason != OVER_BUDGET}
    asked = step.documents_out + sum(reasons.values())
    description = f"The checks passed {step.documents_out:,} of {asked:,} {what}"
    if reasons:
        most_common = [f"{count:,} {reason}" for reason, count in islice(reasons.items(), 4)]
        description += f" ({', '.join(most_common)})"
    passed = 2 * step.documents_out >= asked
    fix = f"; set {section}.model to a stronger model, and {section}.base_url if a server runs it."
    return Check(name=USABLE, passed=passed, description=description + ("." if passed else fix))

"""A language's words and usual pairs of words. They tell names from nouns, and sentences from garble."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import polars as pl

FOLDER = Path(__file__).parent / "lexicons"
WORD = r"[^\W\d_]+"
# Words with nothing but spaces between them.
PHRASE = rf"{WORD}(?: {WORD})*"
# A pair that chance alone would have brought this often, and that never came, is wrong.
EXPECTED_PAIRS = 3
_SHORTEST_PART = 3  # letters of a compound's part
_SHORTEST_HEAD = 4
_JOINTS = ("", "s", "es", "n", "en", "e")
_LONGEST_WORD = 60


def folded(word: str) -> str:
    return word.lower().replace("ß", "ss")


def files_of(code: str) -> tuple[Path, Path]:
    return FOLDER / f"{code}_words.parquet", FOLDER / f"{code}_pairs.parquet"


@dataclass(frozen=True)
class Lexicon:
    """What is known of a language's words. They are in lower case, with ss for ß."""

    counts: dict[str, int]
    total: int
    names: frozenset[str]
    pairs: frozenset[str]  # of those that were expected, the ones that came
    adjectives: frozenset[str]
    genders: dict[str, str]  # of a noun, a letter for each that it can have; the plural is one of them
    articles: dict[str, str]  # the genders that can follow each

    def knows(self, word: str, parts: int = 3) -> bool:
        """Whether it is a listed word, perhaps with another ending, or a compound of such words."""
        if any(word.endswith(end) and word.removesuffix(end) in self.counts for end in _JOINTS):
            return True
        if parts == 1 or len(word) > _LONGEST_WORD:
            return False
        return any(
            word[at:] in self.counts and self.knows(word[:at], parts - 1)
            for at in range(_SHORTEST_PART, len(word) - _SHORTEST_PART)
        )

    def disagree(self, article: str, noun: str) -> bool:
        """Whether the noun cannot follow the article. A compound that is not listed goes by its last part."""
        ends = [noun] if noun in self.counts else (noun[at:] for at in range(len(noun) - _SHORTEST_HEAD + 1))
        genders = self.genders.get(next((end for end in ends if end in self.counts), ""))
        if not genders:
            return False
        return set(self.articles[article]).isdisjoint(genders)

    def is_wrong_pair(self, first: str, second: str) -> bool:
        expected = self.counts.get(first, 0) * self.counts.get(second, 0) / self.total
        return expected >= EXPECTED_PAIRS and f"{first} {second}" not in self.pairs


def pairs_in(text: str) -> Iterator[tuple[str, str]]:
    """Yields neighbouring words with no sign between them, but for a word that a hyphen continues."""
    for phrase in re.finditer(PHRASE, text):
        words = folded(phrase[0]).split()
        yield from pairwise(words[:-1] if text.startswith("-", phrase.end()) else words)


@cache
def lexicon_of(code: str | None) -> Lexicon | None:
    if not code or not files_of(code)[0].exists():
        return None
    words, pairs = (pl.read_parquet(path, glob=False) for path in files_of(code))
    return Lexicon(
        dict(words.select("word", "count").rows()),
        int(words["count"].sum()),
        frozenset(words.filter("is_name")["word"]),
        frozenset(pairs["pair"]),
        frozenset(words.filter("is_adjective")["word"]),
        dict(words.select("word", "genders").drop_nulls().rows()),
        dict(words.select("word", "allows").drop_nulls().rows()),
    )

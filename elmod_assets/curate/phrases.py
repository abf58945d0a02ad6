"""The wording of taken-down text, as hashes that find it again in near copies and quotations.

Only every second n-gram is kept, so that the text cannot be guessed back word by word.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from elmod_assets.store.files import content_name, local
from elmod_assets.store.manifest import DamagedFile
from elmod_assets.text.words import Hashes, Words

_WORDS = 8  # in a phrase
COPY_SHARE = 0.8  # of its words; from here on a text is a copy
SHORTEST_PASSAGE = 200  # bytes
# A line without punctuation is taken in stretches of 300 characters.
_SENTENCE = re.compile(r"\S.{0,300}?[.!?](?=\s)|\S.{0,300}(?=\s|$)|\S+")


class Echo(NamedTuple):
    """What one text repeats of taken-down text."""

    row: int
    share: float  # of its words
    passages: list[tuple[int, int]]  # in characters

    @property
    def is_copy(self) -> bool:
        return self.share >= COPY_SHARE


def all_phrases(texts: pl.Series) -> Words:
    return Words.of(texts).ngrams(_WORDS, whole_if_short=True)


def phrases_to_keep(texts: pl.Series) -> Hashes:
    """Returns the sorted hashes to store: the even ones, and each text's first and last."""
    phrases = all_phrases(texts)
    kept = phrases.hashes % 2 == 0
    has_any = phrases.lengths > 0
    firsts, lasts = phrases.bounds[:-1][has_any], phrases.bounds[1:][has_any] - 1
    kept[firsts] = kept[lasts] = True
    return np.unique(phrases.hashes[kept])


@lru_cache(1)
def read_phrases(path: Path | None) -> Hashes:
    if not path:
        return np.empty(0, np.uint64)
    if not path.exists() or content_name(path) != path.name:
        raise DamagedFile(path)
    return np.load(local(path), mmap_mode="r").view(np.ndarray)


def _covered(hits: NDArray[np.bool_], words: int) -> NDArray[np.bool_]:
    """Returns for each word whether it is in a known phrase, or in a short gap between two."""
    covered, starts = np.zeros(words, np.bool_), np.flatnonzero(hits)
    for run in np.split(starts, np.flatnonzero(np.diff(starts) > 2 * _WORDS) + 1):
        covered[run[0] : run[-1] + _WORDS] = True
    return covered


def _passages(text: str, covered: NDArray[np.bool_], min_bytes: int) -> list[tuple[int, int]]:
    """Returns the start and end of each long run of sentences that are mostly covered."""
    sentences = list(_SENTENCE.finditer(text))
    words = Words.of(sentence[0] for sentence in sentences)
    counts = np.diff(np.append(0, np.cumsum(covered))[words.bounds])
    is_mostly_covered = 2 * counts >= words.lengths
    edges = np.flatnonzero(np.diff(is_mostly_covered, prepend=False, append=False)).reshape(-1, 2)
    runs = [
        (sentences[first].start(), sentences[end - 1].end())
        for first, end in edges
        if counts[first:end].any()
    ]
    # A passage of exactly the least size may have lost a few words at its ends.
    return [(start, end) for start, end in runs if len(text[start:end].encode()) >= 0.9 * min_bytes]


def echoes(texts: pl.Series, known: Hashes, min_bytes: int = SHORTEST_PASSAGE) -> list[Echo]:
    """Returns what each text repeats of the `known` phrases, if it is a copy or holds a whole passage."""
    if not len(known):
        return []
    words = Words.of(texts)
    phrases = words.ngrams(_WORDS, whole_if_short=True)
    lengths, found = words.lengths, []
    hits = phrases.positions_in(known) >= 0
    for row in np.unique(phrases.owners[hits]).tolist():
        covered = _covered(hits[phrases.bounds[row] : phrases.bounds[row + 1]], lengths[row])
        found.append(Echo(row, float(covered.mean()), _passages(texts[row], covered, min_bytes)))
    return [echo for echo in found if echo.is_copy or echo.passages]

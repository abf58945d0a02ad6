"""Telling from a page's known main text which of its runs belong to it."""

import re
import unicodedata
from collections import Counter, defaultdict

import numpy as np

from elmod_assets.crawl.page.regions import Floats

_WORD = re.compile(r"\w+")
_SHORTEST_MATCH = 3  # words
_MOST_CANDIDATES = 20  # places in the main text that are tried for three words of the page


def words_of(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFC", text).replace("\xad", "").lower())


def _common_passages(page: list[str], main: list[str]) -> list[tuple[int, int, int]]:
    """Returns each passage's length, and its place in the page and in the main text. Long ones come first."""
    places = defaultdict(list)
    for at in range(len(main) - _SHORTEST_MATCH + 1):
        places[tuple(main[at : at + _SHORTEST_MATCH])].append(at)
    passages = []
    for start in range(len(page)):
        for main_start in places.get(tuple(page[start : start + _SHORTEST_MATCH]), [])[:_MOST_CANDIDATES]:
            if start and main_start and page[start - 1] == main[main_start - 1]:
                continue  # the rest of a longer passage
            length, most = _SHORTEST_MATCH, min(len(page) - start, len(main) - main_start)
            while length < most and page[start + length] == main[main_start + length]:
                length += 1
            passages.append((length, start, main_start))
    return sorted(passages, key=lambda passage: -passage[0])


def from_text(runs: list[str], text: str) -> Floats:
    """Returns the share of each run's words that are in the main text, or NaN for a run without words.

    Each word of the main text is used once, so a teaser that quotes it does not count as a part of it.
    """
    words = [words_of(run) for run in runs]
    page, main = [word for run in words for word in run], words_of(text)
    matched, used = np.zeros(len(page), bool), np.zeros(len(main), bool)
    for length, start, main_start in _common_passages(page, main):
        free = ~matched[start : start + length] & ~used[main_start : main_start + length]
        if free.sum() >= _SHORTEST_MATCH:
            matched[start : start + length] |= free
            used[main_start : main_start + length] |= free
    # A short line between two gaps, such as the name over a post, is in no passage.
    unused_lines: Counter[tuple[str, ...]] = Counter()
    at = 0
    for line in map(words_of, text.splitlines()):
        if not used[at : at + len(line)].any():
            unused_lines[tuple(line)] += 1
        at += len(line)
    shares, at = np.full(len(runs), np.nan, np.float32), 0
    for index, run in enumerate(words):
        if run:
            shares[index] = matched[at : at + len(run)].mean()
            if shares[index] < 1 and unused_lines[tuple(run)]:
                unused_lines[tuple(run)] -= 1
                shares[index] = 1
        at += len(run)
    return shares


def from_snippets(runs: list[str], wanted: list[str], unwanted: list[str]) -> Floats:
    """Returns 1 for runs with a wanted snippet, 0 for those with an unwanted one, and NaN for the others."""
    spelled = [f" {' '.join(words_of(run))} " for run in runs]
    labels = np.full(len(runs), np.nan, np.float32)
    for label, snippets in ((0, unwanted), (1, wanted)):
        for snippet in filter(None, (" ".join(words_of(snippet)) for snippet in snippets)):
            found = [index for index, run in enumerate(spelled) if f" {snippet} " in run]
            if not label or len(found) == 1:  # of several copies, only one may be wanted
                labels[found] = label
    return labels

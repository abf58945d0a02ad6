"""From the scores of runs to the blocks that are kept. A table, a list or a heading is one block."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.regions import Floats
from elmod_assets.crawl.page.scanning import Integers

THRESHOLD = 0.45
_PLAIN_PAGE_LINKS = 8  # runs that are mostly links, on a page that has next to no navigation
_SET_ASIDE = marks.NAVIGATION | marks.ASIDE | marks.FOOTER | marks.DIALOG | marks.HIDDEN | marks.CAPTION
_LOWEST_IN_A_GAP = 0.1


class Choice(NamedTuple):
    """Block i consists of the runs from `bounds[i]` up to `bounds[i + 1]`."""

    bounds: Integers
    scores: Floats
    kept: NDArray[np.bool_]


def _first_runs(around: np.ndarray) -> Integers:
    table = np.where(around["cell"], around["table"], 0)
    whole = np.where(table, table, np.where(around["list"], around["list"], around["heading"]))
    return np.flatnonzero((whole == 0) | (whole != np.append(0, whole[:-1])))


def choose(layout: Layout, run_scores: Floats, headline: int) -> Choice:
    runs = layout.runs
    around, run_sizes = layout.around[runs["block"]], runs["end"] - runs["start"]
    firsts = _first_runs(around)
    sizes = np.add.reduceat(run_sizes, firsts)
    scores = np.add.reduceat(run_scores * run_sizes, firsts) / np.maximum(sizes, 1)
    within, boxes = runs["within"][firsts], around["box"][firsts]
    is_link = np.add.reduceat(runs["linked"], firsts) > sizes / 2
    is_text = ~is_link & (within & _SET_ASIDE == 0)
    is_heading = within & marks.HEADING > 0
    kept = scores >= THRESHOLD
    # The model knows pages with menus and teasers. Where there are none, only a class can mark clutter.
    if np.count_nonzero(2 * runs["linked"] > run_sizes) <= _PLAIN_PAGE_LINKS:
        kept |= is_text & ~is_heading & ((boxes == 0) | np.isin(boxes, boxes[kept]))
        is_inside = np.maximum.accumulate(kept) & np.maximum.accumulate(kept[::-1])[::-1]
        kept |= is_text & ~is_heading & is_inside & (sizes > 20)
    before, after = np.append(False, kept[:-1]), np.append(kept[1:], False)
    # A list, a table, code or a formula belongs to the text on both its sides.
    is_structure = (within & (marks.ITEM | marks.PRE | marks.FORMULA) > 0) | (around["cell"][firsts] > 0)
    kept |= is_structure & is_text & before & after & (scores >= _LOWEST_IN_A_GAP)
    # A heading goes with what it heads.
    after = np.append(kept[1:], False)
    kept |= is_heading & is_text & after & (before | (scores >= _LOWEST_IN_A_GAP))
    if runs["within"][headline] & marks.TITLE and run_sizes[headline] > runs["linked"][headline]:
        block = np.searchsorted(firsts, headline, "right") - 1
        kept[block] |= kept[block:].any() or is_text[block]
    return Choice(np.append(firsts, len(runs)), scores, kept)

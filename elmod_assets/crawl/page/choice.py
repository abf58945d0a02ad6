"""From the scores of runs to the blocks that are kept. A table, a list or a heading is one block."""

from typing import NamedTuple

import numpy as np

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.features import Page
from elmod_assets.crawl.page.layout import Layout
from elmod_assets.crawl.page.regions import Floats
from elmod_assets.crawl.page.scanning import Bytes

# Why a block is kept, or with the first and the last, why it is not.
REASONS = "low_score high_score plain_page continues inside_text announced heading headline link_list".split()
_LOW_SCORE, _HIGH_SCORE, _PLAIN_PAGE, _CONTINUES, _INSIDE_TEXT, _ANNOUNCED, _HEADING, _HEADLINE = range(8)
_LINK_LIST = 8
BLOCK = np.dtype(
    [
        ("within", np.int64),  # the marks around its first run
        ("path", np.int64),  # a key of the tags and classes down to it
        ("start", np.int32),  # its runs
        ("end", np.int32),
        ("parent_end", np.int32),  # the first run that is not in its parent
        ("size", np.int32),  # bytes
        ("linked", np.int32),
        ("cards", np.int32),  # its runs that have a picture or are a heading, as a shop's items do
        ("box", np.int32),  # the nearest block-level node with a class
        ("score", np.float32),
        ("reason", np.int32),
        ("is_structure", np.bool_),  # a list, a table, code or a formula
        ("is_table", np.bool_),
        ("ends_in_colon", np.bool_),
    ],
    align=True,
)
_THRESHOLD_SHARE_OF_F1 = 0.55
_LOWEST_THRESHOLD = 0.25  # so that a page with only menus and teasers gives no text
_LOWEST_IF_PLAIN = 0.03
_LOWEST_BESIDE_TEXT, _LOWEST_QUOTED, _LOWEST_INSIDE_TEXT = 0.1, 0.2, 0.3
_SHARE_OF_NEIGHBOUR = 0.4
_PLAIN_PAGE_LINKS = 8  # runs that are mostly links, on a page that has next to no navigation
_TINY_PAGE, _LONGEST_LABEL, _SHORTEST_PARAGRAPH = 300, 20, 60  # bytes
_LINKED_SHARE, _FEWEST_LINKS, _SHORTEST_LINK_LIST, _CARD_SHARE = 0.75, 8, 150, 0.1  # of a list of bare links
_SET_ASIDE = marks.NAVIGATION | marks.ASIDE | marks.FOOTER | marks.DIALOG | marks.HIDDEN | marks.CAPTION
_CODE = marks.PRE | marks.FORMULA
_COLON = ord(":")


class Choice(NamedTuple):
    blocks: np.ndarray
    threshold: float

    @property
    def kept(self) -> np.ndarray:
        return (self.blocks["reason"] != _LOW_SCORE) & (self.blocks["reason"] != _LINK_LIST)


def _threshold(scores: Floats, sizes: Floats) -> float:
    """Returns the score from which a block of this page is kept.

    Keeping a run raises the expected F1 if its probability is over about half of that F1. So where the model
    is unsure of a whole page, it keeps the likeliest text instead of nothing.
    """
    order = np.argsort(-scores, kind="stable")
    right = np.cumsum((scores * sizes)[order])
    best_f1 = (2 * right / (np.cumsum(sizes[order]) + right[-1] + 1)).max()
    return _THRESHOLD_SHARE_OF_F1 * float(best_f1)


@kernel
def _group(
    runs: np.ndarray, nodes: np.ndarray, around: np.ndarray, text: Bytes, scores: Floats, blocks: np.ndarray
) -> int:
    """Joins the runs of each table, list or heading into one block. Returns the number of blocks."""
    count = last_whole = 0
    for index in range(len(runs)):
        run, enclosing = runs[index], around[runs[index].block]
        whole = enclosing.table if enclosing.cell else enclosing.list or enclosing.heading
        if not whole or whole != last_whole:
            first = blocks[count]
            first.start, first.within, first.box = index, run.within, enclosing.box
            first.path, first.parent_end = nodes[run.block].path, nodes[nodes[run.block].parent].end_run
            first.is_table = enclosing.cell > 0
            first.is_structure = (
                enclosing.cell > 0 or enclosing.list > 0 or run.within & (_CODE | marks.DEFINITION) > 0
            )
            count += 1
        block, size, last_whole = blocks[count - 1], run.end - run.start, whole
        block.end, block.size, block.linked = index + 1, block.size + size, block.linked + run.linked
        block.score += (scores[index] - block.score) * size / max(block.size, 1)  # the mean, by size
        if run.preceded_by & marks.IMAGE or run.within & marks.HEADING:
            block.cards += 1
        block.ends_in_colon = size > 0 and text[run.end - 1] == _COLON
    return count


@subroutine
def _is_text(block: np.record) -> bool:
    """Returns whether the block is not mostly links, and is in no menu, footer or the like."""
    return 2 * block.linked <= block.size and not block.within & _SET_ASIDE


@kernel
def _keep_plain_text(blocks: np.ndarray, clean_boxes: np.ndarray, is_tiny: bool) -> None:
    """Keeps more of a page that has next to no links.

    The model knows pages with menus and teasers. Where there are none, only a class can mark clutter.
    """
    first, last = len(blocks), 0
    clean_boxes[0] = True
    for index in range(len(blocks)):
        block = blocks[index]
        if block.reason:
            clean_boxes[block.box] = True
        if block.reason or (_is_text(block) and not block.box):
            first, last = min(first, index), index
    for index in range(len(blocks)):
        block = blocks[index]
        if block.reason or not _is_text(block) or block.within & marks.NOSCRIPT:
            continue
        is_inside = first < index < last and block.size > _LONGEST_LABEL
        is_clean = clean_boxes[block.box] or block.is_structure or is_inside
        if is_tiny or (is_clean and not block.within & marks.HEADING):
            block.reason = _PLAIN_PAGE


@subroutine
def _continues(block: np.record, neighbour: np.record) -> bool:
    """Whether this is a paragraph like the kept one beside it, and not much less likely."""
    is_alike = block.path == neighbour.path and min(block.size, neighbour.size) >= _SHORTEST_PARAGRAPH
    is_likely = block.score >= max(_SHARE_OF_NEIGHBOUR * neighbour.score, _LOWEST_BESIDE_TEXT)
    return neighbour.reason > 0 and is_alike and is_likely and _is_text(block)


@kernel
def _keep_continuations(blocks: np.ndarray) -> None:
    """Keeps paragraphs that are like their neighbours, and the quotations that a post answers."""
    for index in range(len(blocks) - 2, -1, -1):
        block, after = blocks[index], blocks[index + 1]
        is_quoted = block.within & marks.QUOTE > 0 and block.score >= _LOWEST_QUOTED and _is_text(block)
        if not block.reason and after.reason and (is_quoted or _continues(block, after)):
            block.reason = _CONTINUES
    for index in range(1, len(blocks)):
        if not blocks[index].reason and _continues(blocks[index], blocks[index - 1]):
            blocks[index].reason = _CONTINUES


@subroutine
def _belongs(block: np.record, paragraph: np.record, text_follows: bool) -> bool:
    """Whether a block right after kept text is a part of it. `paragraph` is the last one that is kept."""
    in_container = block.start < paragraph.parent_end
    if not _is_text(block):
        return block.is_table and in_container and text_follows and block.score >= _LOWEST_BESIDE_TEXT
    if block.is_structure and (in_container or text_follows):
        is_unmarked = in_container and block.box == paragraph.box and not block.linked
        return is_unmarked or block.within & _CODE > 0 or block.score >= _LOWEST_BESIDE_TEXT
    return in_container and text_follows and block.score >= _LOWEST_INSIDE_TEXT


@kernel
def _close_holes(blocks: np.ndarray) -> None:
    """Keeps what the kept text would be incomplete without."""
    next_kept, follows_text, paragraph = 0, False, blocks[0]
    for index in range(len(blocks)):
        block, is_heading = blocks[index], blocks[index].within & marks.HEADING > 0
        while next_kept < len(blocks) and (next_kept <= index or not blocks[next_kept].reason):
            next_kept += 1
        if not block.reason and follows_text and not is_heading and not block.within & _SET_ASIDE:
            before = blocks[index - 1]
            is_announced = block.is_structure and before.ends_in_colon and before.reason > 0
            text_follows = next_kept < len(blocks) and (
                next_kept == index + 1 or blocks[next_kept].start < paragraph.parent_end
            )
            if is_announced and (_is_text(block) or block.box == before.box):
                block.reason = _ANNOUNCED
            elif paragraph.reason and _belongs(block, paragraph, text_follows):
                block.reason = _INSIDE_TEXT
        if block.reason and not block.is_structure and (is_heading or block.size >= _SHORTEST_PARAGRAPH):
            paragraph = block
        follows_text = block.reason > 0 or (follows_text and is_heading)


@kernel
def _keep_headings(blocks: np.ndarray, headline: int) -> None:
    """Keeps a heading that stands over kept text, and the page's headline."""
    text_follows = False
    for index in range(len(blocks) - 1, -1, -1):
        block = blocks[index]
        if not block.reason and block.within & marks.HEADING and _is_text(block):
            heads_text = index + 1 < len(blocks) and blocks[index + 1].reason > 0
            follows_text = index > 0 and blocks[index - 1].reason > 0
            if heads_text and (follows_text or block.score >= _LOWEST_BESIDE_TEXT):
                block.reason = _HEADING
        is_headline = block.start <= headline < block.end and block.within & marks.TITLE > 0
        if not block.reason and is_headline and block.linked < block.size and text_follows:
            block.reason = _HEADLINE
        text_follows = text_follows or block.reason > 0


@subroutine
def _is_links(block: np.record) -> bool:
    return block.linked >= _LINKED_SHARE * block.size and not block.is_table


@kernel
def _text_score(blocks: np.ndarray) -> float:
    """Returns the mean score of the kept blocks that are not mostly links."""
    size, total = 0, 0.0
    for block in blocks:
        if block.reason and not _is_links(block):
            size, total = size + block.size, total + block.score * block.size
    return total / max(size, 1)


@kernel
def _is_link_list(stretch: np.ndarray, text_score: float) -> bool:
    """Returns whether these blocks of links are a long list that scores below the page's text.

    Links that score higher are what the page is about, as in a forum's index.
    """
    links, size, cards, total = 0, 0, 0, 0.0
    for block in stretch:
        if block.reason:
            links, cards = links + block.end - block.start, cards + block.cards
            size, total = size + block.size, total + block.score * block.size
    is_long = links >= _FEWEST_LINKS and size >= _SHORTEST_LINK_LIST
    return is_long and cards <= _CARD_SHARE * links and total < text_score * size


@kernel
def _leave_out_link_lists(blocks: np.ndarray, text_score: float, headline: int) -> None:
    """Leaves out tag clouds, indexes and related links with their heading, unless the text has them."""
    start = container_end = 0  # the first run after the container of the last kept paragraph
    for end in range(len(blocks) + 1):
        after, is_last = blocks[min(end, len(blocks) - 1)], end == len(blocks)
        if not is_last and _is_links(after):
            continue
        before = blocks[max(start - 1, 0)]
        is_titled = start > 0 and before.within & marks.HEADING > 0
        is_announced = before.reason > 0 and before.ends_in_colon and not is_titled
        text_goes_on = not is_last and after.reason > 0 and after.start < container_end
        if not is_announced and not text_goes_on and _is_link_list(blocks[start:end], text_score):
            for block in blocks[start - 1 if is_titled else start : end]:
                if block.reason and not (block.within & marks.TITLE and block.start == headline):
                    block.reason = _LINK_LIST
        if after.reason and not after.within & marks.HEADING:
            container_end = after.parent_end
        start = end + 1


def choose(layout: Layout, page: Page, scores: Floats) -> Choice:
    blocks = np.zeros(len(layout.runs), BLOCK)
    blocks = blocks[: _group(layout.runs, layout.nodes, layout.around, layout.text, scores, blocks)]
    links = np.count_nonzero(2 * layout.runs["linked"] > page.sizes)
    is_plain, is_tiny = links <= _PLAIN_PAGE_LINKS, not links and len(layout.text) <= _TINY_PAGE
    threshold = max(_threshold(scores, page.sizes), _LOWEST_IF_PLAIN if is_plain else _LOWEST_THRESHOLD)
    blocks["reason"][blocks["score"] >= threshold] = _HIGH_SCORE
    if is_plain:
        _keep_plain_text(blocks, np.zeros(len(layout.nodes), np.bool_), is_tiny)
    _keep_continuations(blocks)
    _close_holes(blocks)
    _keep_headings(blocks, page.headline)
    _leave_out_link_lists(blocks, _text_score(blocks), page.headline)
    return Choice(blocks, threshold)

"""A page's runs of text, and the lists, quotations and tables that they stand in."""

from typing import NamedTuple

import numpy as np

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.parsing import Parsed
from elmod_assets.crawl.page.runs import split_into_runs
from elmod_assets.crawl.page.scanning import Bytes, Integers
from elmod_assets.crawl.page.tree import read_tree

# For each node, the nearest of these around it or itself, or 0.
AROUND = np.dtype(
    [
        ("table", np.int32),  # a data table
        ("cell", np.int32),  # of a data table
        ("holder", np.int32),  # a list item or a quotation
        ("list", np.int32),  # the outermost list of plain items
        ("heading", np.int32),
        ("box", np.int32),  # a block with a class
        ("branch", np.int32),  # the nearest ancestor that has more runs
        ("last_item", np.int32),  # of a list: the last of its own plain items
    ]
)
# A table with a larger cell lays out a page. Header cells speak for data, and so allow more.
_CELL_BYTES, _CELL_RUNS, _ALLOWANCE_WITH_HEADERS = 500, 5, 3
_DOMINANT_CELL_BYTES, _DOMINANT_CELL_SHARE = 200, 0.6
_HEADING_BYTES = 400  # a longer one lacks its end tag, or is a paragraph in large type
_ITEM_RUNS = 3  # a styled item with more is a card or a post


class Layout(NamedTuple):
    title: str
    text: Bytes  # UTF-8, with a zero byte between runs
    runs: np.ndarray
    nodes: np.ndarray
    around: np.ndarray
    names: Integers


@subroutine
def _size(node: np.record, runs: np.ndarray) -> int:
    """Returns the bytes of text in the node."""
    return runs[node.end_run - 1].end - runs[node.first_run].start if node.end_run else 0


@subroutine
def _is_data_table(nodes: np.ndarray, index: int, runs: np.ndarray) -> bool:
    """Returns whether the table holds data, and does not just lay out the page."""
    table = nodes[index]
    if table.marks & marks.PRESENTATION or table.holds & (marks.TABLE | marks.PRE | marks.TITLE):
        return False
    allowance = _ALLOWANCE_WITH_HEADERS if table.holds & marks.HEADER_CELL else 1
    dominant = allowance * max(_DOMINANT_CELL_BYTES, _DOMINANT_CELL_SHARE * _size(table, runs))
    filled = columns = 0
    for node in nodes[index : table.after]:
        if node.marks & marks.ROW:
            filled = 0
        elif node.marks & marks.CELL and node.end_run:
            filled += 1
            columns = max(columns, filled)
            is_large = _size(node, runs) > min(allowance * _CELL_BYTES, dominant)
            has_many_runs = node.end_run - node.first_run > allowance * _CELL_RUNS
            if is_large or has_many_runs or node.holds & (marks.QUOTE | marks.CELL):
                return False
    return columns > 1


@subroutine
def _is_plain_item(nodes: np.ndarray, index: int) -> bool:
    """Whether this is an item of a list in the text, and not a box of the page's layout."""
    item, child = nodes[index], index + 1
    own_runs, is_styled = item.end_run - item.first_run, item.marks & marks.HAS_CLASS > 0
    while child < item.after:
        if nodes[child].marks & (marks.LIST | marks.PARAGRAPH | marks.PRE):
            own_runs -= nodes[child].end_run - nodes[child].first_run
        elif nodes[child].marks & marks.HAS_CLASS and not nodes[child].holds & marks.PRE:
            is_styled = True
        child = nodes[child].after
    return own_runs <= _ITEM_RUNS or not is_styled


@kernel
def _find_around(nodes: np.ndarray, runs: np.ndarray, around: np.ndarray) -> None:
    """Fills in `around`: for each node, the table, list, heading and box that it stands in."""
    for index in range(1, len(nodes)):
        node, enclosing = nodes[index], around[index]
        if not node.end_run:
            continue
        parent = nodes[node.parent]
        around[index] = around[node.parent]
        enclosing.last_item = 0
        if parent.end_run - parent.first_run > node.end_run - node.first_run:
            enclosing.branch = node.parent
        if node.marks & marks.BLOCK and node.marks & marks.HAS_CLASS:
            enclosing.box = index
        if node.marks & marks.TABLE and _is_data_table(nodes, index, runs):
            enclosing.table = index
        elif node.marks & marks.CELL and enclosing.table:
            enclosing.cell = index
        elif node.marks & marks.HEADING and _size(node, runs) <= _HEADING_BYTES:
            enclosing.heading = index
        elif node.marks & marks.QUOTE:
            enclosing.holder = index
        elif node.marks & marks.ITEM and _is_plain_item(nodes, index):
            enclosing.holder = index
            enclosing.list = enclosing.list or node.parent
            around[node.parent].last_item = index
        elif node.marks & marks.LIST and around[node.parent].last_item:
            # Editors often put an inner list after its item instead of into it.
            enclosing.holder = around[node.parent].last_item
            enclosing.list = around[enclosing.holder].list


def read_layout(page: Parsed) -> Layout:
    tree = read_tree(page.body)
    text, runs = split_into_runs(tree)
    around = np.zeros(len(tree.nodes), AROUND)
    _find_around(tree.nodes, runs, around)
    return Layout(page.title, text, runs, tree.nodes, around, tree.names)

"""Splitting a page's text into runs: what stands between two block-level tags, or two blank lines.

A run is what the model scores. It is kept or left out whole, so no sentence gets a hole.
"""

from typing import NamedTuple

import numpy as np

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.scanning import NEWLINE, SPACE, Bytes, find, is_capital, is_digit, is_letter
from elmod_assets.crawl.page.tree import Tree

RUN = np.dtype(
    [
        ("within", np.int64),  # the marks of the elements around all of it
        ("preceded_by", np.int64),  # the marks of the nodes since the run before
        ("start", np.int32),  # in Runs.text
        ("end", np.int32),
        ("block", np.int32),  # the nearest block-level node around it
        ("first_node", np.int32),  # its first and last text node
        ("last_node", np.int32),
        # How many of its bytes are inside such elements:
        ("linked", np.int32),
        ("linked_into_page", np.int32),
        ("bold", np.int32),
        ("italic", np.int32),
        ("control", np.int32),
        ("code", np.int32),
    ],
    align=True,
)
# Control characters that enclose super- and subscripts in a run's text.
SUPERSCRIPT_START, SUBSCRIPT_START, SCRIPT_END = 1, 2, 3
# What has to be written before the next character. The larger gap wins.
_NO_GAP, _SPACE_GAP, _LINE_GAP, _RUN_GAP = range(4)
_WRITER = np.dtype(
    [
        ("length", np.int64),
        ("runs", np.int64),
        ("gap", np.int64),
        ("passed", np.int64),  # the marks of the nodes since the last text
        ("closed", np.int64),  # the inline element that ended after the last text, or 0
        ("opened", np.int64),  # and the one that began
    ]
)
_AMPERSAND, _SEMICOLON, _TAB, _RETURN, _LESS, _GREATER, _A, _L, _G = b"&;\t\r<>alg"
_SCRIPTS = marks.SUPERSCRIPT | marks.SUBSCRIPT
_ANY_LINK = marks.LINK | marks.LINK_INTO_PAGE
_NOTHING = -1


class Runs(NamedTuple):
    text: Bytes  # UTF-8, with a zero byte after each run
    rows: np.ndarray


@subroutine
def _has_twin(nodes: np.ndarray, index: int, previous: int, mark: int) -> bool:
    """Whether the element right before or after this one has text and the mark."""
    node, following = nodes[index], nodes[index].after
    if following < len(nodes) and nodes[following].marks & marks.TEXT and not nodes[following].has_text:
        following += 1
    for other in (previous, following):
        if 0 < other < len(nodes):
            twin = nodes[other]
            if twin.parent == node.parent and twin.marks & mark and twin.has_text:
                return True
    return False


@subroutine
def _is_skipped(nodes: np.ndarray, index: int, previous: int) -> bool:
    """Returns whether the element's text is left out of every run.

    Hidden blocks are not: the model judges them, since tabs and accordions hide a page's real text.
    """
    node = nodes[index]
    in_code = nodes[node.parent].within & marks.PRE
    if node.marks & marks.SKIPPED or (in_code and node.marks & marks.CONTROL):
        return True
    if node.marks & marks.LINE_NUMBER and not node.has_letters:
        return True
    if (node.marks | node.holds) & marks.BLOCK:
        return False
    # Where a page has one spelling for the eye and one for screen readers, the second is the plain one.
    if node.marks & marks.ONLY_SPOKEN:
        return not _has_twin(nodes, index, previous, marks.ONLY_SEEN)
    if node.marks & marks.ONLY_SEEN and _has_twin(nodes, index, previous, marks.ONLY_SPOKEN):
        return True
    is_permalink = node.marks & marks.LINK_INTO_PAGE and node.within & marks.HEADING and not node.has_letters
    if is_permalink and nodes[node.block].has_letters and not node.within & _SCRIPTS:
        return node.after == nodes[node.block].after
    return node.marks & marks.HIDDEN > 0


@subroutine
def _entity_byte(first_letter: int) -> int:
    """Returns the character of &amp;, &lt;, &gt; or &nbsp;. The parser writes no other entity."""
    if first_letter == _A:
        return _AMPERSAND
    if first_letter == _L:
        return _LESS
    return _GREATER if first_letter == _G else SPACE


@subroutine
def _next_byte(html: Bytes, at: int) -> tuple[int, int]:
    """Returns the byte to write, or _NOTHING for an invisible character, and where to read on."""
    byte = html[at]
    if at + 2 >= len(html):
        return byte, at + 1
    second, third = html[at + 1], html[at + 2]
    if byte == _AMPERSAND:
        return _entity_byte(second), find(html, at, _SEMICOLON) + 1
    is_zero_width_space = byte == 0xE2 and second == 0x80 and third == 0x8B
    is_byte_order_mark = byte == 0xEF and second == 0xBB and third == 0xBF
    is_icon = byte == 0xEE or (byte == 0xEF and second < 0xA4)  # the private use area
    if is_zero_width_space or is_byte_order_mark or is_icon:
        return _NOTHING, at + 3
    if byte < _TAB:
        return _NOTHING, at + 1
    return byte, at + 1


@subroutine
def _are_apart(nodes: np.ndarray, closed: int, opened: int, last: int, first: int) -> bool:
    """Whether texts that touch in the markup are likely set apart by the style sheet.

    `closed` and `opened` are the inline elements that end and begin between them, or 0.
    """
    left, right = nodes[closed], nodes[opened]
    if right.within & marks.CODE or not (is_letter(first) or is_digit(first) or first > 127):
        return False
    both, either = left.marks & right.marks, left.marks | right.marks
    if both & marks.REVISED or (either & marks.REVISED and is_digit(first)):  # an old price and a new one
        return True
    if not closed or not opened:
        return False
    if either & marks.CONTROL or (both & _ANY_LINK and not (is_letter(first) and not is_capital(first))):
        return True
    if not either & (marks.HAS_CLASS | marks.TIME | _ANY_LINK):
        return False
    if is_digit(last):
        return not is_digit(first) or left.first_class != right.first_class
    return not is_capital(last) and (is_capital(first) or (is_digit(first) and is_letter(last)))


@subroutine
def _close_gap(writer: np.record, text: Bytes, rows: np.ndarray, node: np.record, index: int) -> None:
    """Writes what must come before the next character: a space, a line break, or the start of a new run."""
    if writer.gap == _RUN_GAP:
        if writer.runs:
            text[writer.length] = 0
            writer.length += 1
        run = rows[writer.runs]
        run.start, run.block, run.first_node = writer.length, node.block, index
        run.within, run.preceded_by = node.within, writer.passed
        writer.runs += 1
    elif writer.gap != _NO_GAP:
        text[writer.length] = SPACE if writer.gap == _SPACE_GAP else NEWLINE
        writer.length += 1
    writer.gap = _NO_GAP


@subroutine
def _put(writer: np.record, text: Bytes, rows: np.ndarray, byte: int) -> None:
    text[writer.length] = byte
    writer.length += 1
    rows[writer.runs - 1].end = writer.length


@subroutine
def _write_text(writer: np.record, text: Bytes, rows: np.ndarray, tree: Tree, index: int) -> None:
    """Appends a text node to the runs, with its white space collapsed as a browser would."""
    html, nodes, node = tree.html, tree.nodes, tree.nodes[index]
    at, written = node.start, 0
    while at < node.end:
        byte = html[at]
        if _AMPERSAND < byte < 0xE2 or byte == SPACE:
            at += 1
        else:
            byte, at = _next_byte(html, at)
        if byte == _NOTHING or (byte == _RETURN and node.within & marks.PRE):
            continue
        if byte <= SPACE and not node.within & marks.PRE:
            if byte == NEWLINE and node.within & marks.KEEPS_LINES:
                writer.gap = min(max(writer.gap + 1, _LINE_GAP), _RUN_GAP)
            else:
                writer.gap = max(writer.gap, _SPACE_GAP)
            continue
        touches = writer.gap == _NO_GAP and not written
        if touches and _are_apart(nodes, writer.closed, writer.opened, text[writer.length - 1], byte):
            writer.gap = _SPACE_GAP
        if writer.gap != _NO_GAP:
            _close_gap(writer, text, rows, node, index)
        text[writer.length] = byte
        writer.length += 1
        written += 1
    if written:
        run = rows[writer.runs - 1]
        run.end, run.last_node = writer.length, index
        node.first_run, node.end_run = writer.runs - 1, writer.runs
        writer.passed = writer.closed = writer.opened = 0
        _count(run, node.within, min(written, run.end - run.start))


@subroutine
def _count(run: np.record, within: int, size: int) -> None:
    """Adds `size` bytes with the marks `within` to the run's counts of linked, bold and other text."""
    run.within &= within
    if within & marks.LINK:
        run.linked += size
    if within & marks.LINK_INTO_PAGE:
        run.linked_into_page += size
    if within & marks.BOLD:
        run.bold += size
    if within & marks.ITALIC:
        run.italic += size
    if within & marks.CONTROL:
        run.control += size
    if within & (marks.CODE | marks.FORMULA):
        run.code += size


@subroutine
def _cross_block(writer: np.record, text: Bytes, in_code: bool) -> None:
    """Notes the start or the end of a block, which ends the run. In code it only ends the line."""
    if not in_code:
        writer.gap = _RUN_GAP
    elif writer.gap == _NO_GAP and text[writer.length - 1] != NEWLINE:  # some highlighters box each line
        text[writer.length] = NEWLINE
        writer.length += 1


@subroutine
def _open(writer: np.record, text: Bytes, rows: np.ndarray, nodes: np.ndarray, index: int) -> None:
    node = nodes[index]
    in_code = nodes[node.parent].within & marks.PRE > 0
    follows_digit = writer.gap == _NO_GAP and is_digit(text[writer.length - 1])
    if node.marks & marks.CENTS and follows_digit and not node.has_letters and not in_code:
        node.marks |= marks.SUPERSCRIPT
    if node.marks & marks.BREAK and in_code:
        if writer.gap != _RUN_GAP:
            _put(writer, text, rows, NEWLINE)
    elif node.marks & marks.BREAK:
        writer.gap = min(max(writer.gap + 1, _LINE_GAP), _RUN_GAP)
    elif node.marks & marks.BLOCK:
        _cross_block(writer, text, in_code)
    elif node.marks & _SCRIPTS and node.has_text:
        _close_gap(writer, text, rows, node, index)
        _put(writer, text, rows, SUPERSCRIPT_START if node.marks & marks.SUPERSCRIPT else SUBSCRIPT_START)
        writer.closed = 0
    elif not writer.opened and node.has_text:
        writer.opened = index


@subroutine
def _close(writer: np.record, text: Bytes, rows: np.ndarray, nodes: np.ndarray, index: int) -> None:
    node = nodes[index]
    if node.marks & marks.BLOCK:
        _cross_block(writer, text, nodes[node.parent].within & marks.PRE > 0)
    elif node.marks & _SCRIPTS and node.has_text and writer.runs:
        _put(writer, text, rows, SCRIPT_END)
    elif node.has_text:
        writer.closed, writer.opened = index, 0


@kernel
def _write(tree: Tree, writer: np.record, text: Bytes, rows: np.ndarray) -> None:
    """Walks the tree in document order, and writes the text and a row for each run."""
    nodes = tree.nodes
    current = previous = 0  # the open element, and the last one that ended
    index = 1
    while index < len(nodes):
        node = nodes[index]
        while current != node.parent:
            _close(writer, text, rows, nodes, current)
            previous, current = current, nodes[current].parent
        is_block = node.marks & marks.BLOCK and not nodes[current].within & marks.PRE
        node.block = index if is_block else nodes[current].block
        writer.passed |= node.marks
        if node.marks & marks.TEXT:
            _write_text(writer, text, rows, tree, index)
            if node.has_text:
                previous = 0
        elif _is_skipped(nodes, index, previous):
            previous, index = index, node.after
            continue
        else:
            _open(writer, text, rows, nodes, index)
            current = index
        index += 1
    while current:
        _close(writer, text, rows, nodes, current)
        current = nodes[current].parent


@kernel
def _span_runs(nodes: np.ndarray, rows: np.ndarray) -> None:
    """Gives each element the range of the runs that are inside it."""
    for index in range(len(rows)):
        run = rows[index]
        if index + 1 < len(rows):
            run.end = rows[index + 1].start - 1
        run.last_node = max(run.first_node, run.last_node)
        node = nodes[run.first_node]
        node.first_run = min(node.first_run, index) if node.end_run else index
        node.end_run = max(node.end_run, index + 1)
    for index in range(len(nodes) - 1, 0, -1):
        node = nodes[index]
        if node.end_run:
            parent = nodes[node.parent]
            parent.first_run, parent.end_run = node.first_run, max(parent.end_run, node.end_run)


def split_into_runs(tree: Tree) -> Runs:
    writer = np.zeros(1, _WRITER)[0]
    writer["gap"] = _RUN_GAP
    text = np.empty(len(tree.html) + 1, np.uint8)  # a tag is longer than what is written for it
    most_runs = len(tree.nodes)
    if tree.nodes[0]["holds"] & marks.KEEPS_LINES:
        most_runs += int(np.count_nonzero(tree.html == NEWLINE))
    rows = np.zeros(most_runs, RUN)
    _write(tree, writer, text, rows)
    rows = rows[: writer["runs"]]
    _span_runs(tree.nodes, rows)
    return Runs(text[: writer["length"]], rows)

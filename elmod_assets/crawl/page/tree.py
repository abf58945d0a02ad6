"""A parsed page as an array of nodes in document order.

Walking the parser's own tree from Python takes tens of milliseconds a page. Having it write the tree out as
well-formed HTML, and reading that in compiled code, takes a fraction of one.
"""

from typing import NamedTuple

import numpy as np

from elmod_assets.crawl.page import marks
from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.scanning import (
    GREATER,
    LESS,
    SLASH,
    SPACE,
    Bytes,
    Integers,
    extended,
    find,
    flags_of,
    is_capital,
    is_digit,
    is_letter,
    key_of,
    read_attribute,
    read_name,
    vocabulary,
)

NODE = np.dtype(
    [
        ("tag", np.int64),  # the key of its name
        ("marks", np.int64),
        ("within", np.int64),  # its marks and those of its ancestors
        ("holds", np.int64),  # the marks of its descendants
        ("first_class", np.int64),  # a key, regardless of digits
        ("path", np.int64),  # a key of the tags and first classes down to here
        ("parent", np.int32),  # the body is its own parent
        ("after", np.int32),  # the first node that is not inside it
        ("depth", np.int32),
        ("start", np.int32),  # of a text node, in the HTML
        ("end", np.int32),
        ("names_start", np.int32),  # in Tree.names
        ("names_end", np.int32),
        ("number", np.int32),  # a heading's level, an item's number, or that of a list's next item
        ("colspan", np.int32),
        ("rowspan", np.int32),
        ("has_text", np.bool_),
        ("has_letters", np.bool_),
        # These are filled in when the text is split into runs.
        ("block", np.int32),  # itself, or the nearest block around it
        ("first_run", np.int32),
        ("end_run", np.int32),
    ],
    align=True,
)
NO_NUMBER = -(1 << 30)
_MOST_NAMES = 16  # of one element
_CLASS, _ID, _ROLE, _ITEMPROP, _STYLE, _HREF = map(key_of, "class id role itemprop style href".split())
_HIDDEN, _ARIA_HIDDEN, _TYPE, _REVERSED = map(key_of, "hidden aria-hidden type reversed".split())
_COLSPAN, _ROWSPAN, _START, _VALUE = map(key_of, "colspan rowspan start value".split())
_ARIA_LEVEL, _DIV = map(key_of, "aria-level div".split())
_SEMICOLON, _BANG, _HASH, _MINUS, _ZERO, _LETTER_T = b";!#-0t"
_NUMBERINGS = vocabulary({marks.LETTERED: "a", marks.ROMAN: "i"})


class Tree(NamedTuple):
    html: Bytes
    nodes: np.ndarray
    names: Integers  # the keys of each element's tag, and of the words in its classes, id and role


@subroutine
def _number(value: Bytes) -> int:
    """Returns the whole number at the start of an attribute's value, or NO_NUMBER."""
    number = digits = 0
    for byte in value[:9]:
        if is_digit(byte):
            number, digits = 10 * number + byte - _ZERO, digits + 1
        elif digits:
            break
    if not digits:
        return NO_NUMBER
    return -number if value[0] == _MINUS else number


@subroutine
def _read_words(value: Bytes, node: np.record, names: Integers) -> None:
    """Adds the words of a class, id or role to the node's names: `post-authorBox` is post, author, box."""
    key = length = previous = 0
    for at in range(len(value) + 1):
        byte = value[at] if at < len(value) else SPACE
        if length and (not is_letter(byte) or (is_capital(byte) and not is_capital(previous))):
            node.marks |= flags_of(marks.OF_CLASS_WORDS, key)
            if length > 1 and node.names_end - node.names_start < _MOST_NAMES:
                names[node.names_end] = key
                node.names_end += 1
            key = length = 0
        if is_letter(byte):
            key, length = extended(key, byte), length + 1
        previous = byte


@subroutine
def _read_classes(value: Bytes, node: np.record) -> None:
    key, is_first = 0, True
    for byte in value:
        if byte > SPACE:
            key = extended(key, byte)
            if is_first and not is_digit(byte):
                node.first_class = extended(node.first_class, byte)
        elif key:
            node.marks |= flags_of(marks.OF_CLASSES, key)
            key, is_first = 0, False
    node.marks |= flags_of(marks.OF_CLASSES, key) | marks.HAS_CLASS


@subroutine
def _style_marks(value: Bytes) -> int:
    found = key = 0
    for byte in value:
        if byte == _SEMICOLON or byte == _BANG:  # noqa: SIM109
            found, key = found | flags_of(marks.OF_STYLES, key), 0
        elif byte > SPACE:
            key = extended(key, byte)
    return found | flags_of(marks.OF_STYLES, key)


@subroutine
def _note_attribute(key: int, value: Bytes, node: np.record, names: Integers) -> None:
    first = value[0] if len(value) else 0
    if key in (_CLASS, _ID, _ROLE, _ITEMPROP):
        _read_words(value, node, names)
    if key == _CLASS:
        _read_classes(value, node)
    elif key == _ROLE:
        node.marks |= flags_of(marks.OF_ROLES, read_name(value, 0)[0])
    elif key == _STYLE:
        node.marks |= _style_marks(value)
    elif key == _HREF:
        node.marks |= marks.LINK_INTO_PAGE if first == _HASH else marks.LINK
    elif key == _HIDDEN:
        node.marks |= marks.HIDDEN
    elif key == _ARIA_HIDDEN and first == _LETTER_T:  # "true"
        node.marks |= marks.ONLY_SEEN
    elif key == _COLSPAN:
        node.colspan = _number(value)
    elif key == _ROWSPAN:
        node.rowspan = _number(value)
    elif (key == _START and node.marks & marks.LIST) or (key == _VALUE and node.marks & marks.ITEM):
        node.number = _number(value)
    elif key == _REVERSED:
        node.marks |= marks.REVERSED
    elif key == _ARIA_LEVEL and node.number == NO_NUMBER and not node.marks & (marks.LIST | marks.ITEM):
        node.number = _number(value)
    elif key == _TYPE and len(value) == 1:
        node.marks |= flags_of(_NUMBERINGS, extended(0, first)) | (marks.CAPITALS if is_capital(first) else 0)


@subroutine
def _apply_style(node: np.record) -> None:
    if node.marks & marks.HEADING and not 1 <= node.number <= 6:
        node.number = 2  # ARIA's default
    if node.tag == _DIV and node.marks & marks.INLINE:
        node.marks &= ~marks.BLOCK
    elif node.tag == _DIV and node.marks & marks.KEEPS_SPACES:  # as editors paste code
        node.marks |= marks.PRE


@kernel
def _read_nodes(html: Bytes, nodes: np.ndarray, names: Integers) -> int:
    """Fills in a node for each element and each text. Returns their number."""
    at = count = current = named = 0
    while at + 1 < len(html):
        if html[at] == LESS and html[at + 1] == SLASH:
            tag, at = read_name(html, at + 2)
            if tag == nodes[current].tag:
                current = nodes[current].parent
            at += 1
            continue
        node = nodes[count]
        node.parent, node.names_start, node.names_end = current, named, named
        if html[at] != LESS:
            node.marks, node.start, node.end = marks.TEXT, at, find(html, at, LESS)
            for byte in html[at : node.end]:
                node.has_text = node.has_text or byte > SPACE
                if is_letter(byte):
                    node.has_letters = True
                    break
            at = node.end
            count += 1
            continue
        node.tag, at = read_name(html, at + 1)
        node.marks = flags_of(marks.OF_TAGS, node.tag)
        node.number = html[at - 1] - _ZERO if node.marks & marks.HEADING else NO_NUMBER
        names[named] = node.tag
        node.names_end += 1
        while at < len(html) and html[at] != GREATER:
            attribute = read_attribute(html, at)
            _note_attribute(attribute.key, html[attribute.value_start : attribute.value_end], node, names)
            at = attribute.end
        _apply_style(node)
        if not node.marks & marks.VOID:
            current = count
        at, count, named = at + 1, count + 1, node.names_end
    return count


@kernel
def _pass_up(nodes: np.ndarray) -> None:
    """Gives each node what it learns from its descendants: its end, their marks, and whether it has text."""
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        parent = nodes[node.parent]
        node.after = max(node.after, index + 1)
        parent.after = max(parent.after, node.after)
        parent.holds |= node.marks | node.holds
        parent.has_text |= node.has_text
        parent.has_letters |= node.has_letters


@kernel
def _pass_down(nodes: np.ndarray) -> None:
    """Gives each node what it learns from its ancestors: their marks, its depth, path and item number."""
    for index in range(1, len(nodes)):
        node = nodes[index]
        parent = nodes[node.parent]
        if node.marks & marks.CODE and node.holds & marks.BREAK and not node.holds & marks.PRE:
            node.marks |= marks.PRE
        if node.marks & marks.PRE and not parent.within & marks.PRE:
            node.marks |= marks.BLOCK
        if (node.marks | node.holds) & marks.BLOCK:  # not a part of a line, whatever its name says
            node.marks &= ~(marks.SUPERSCRIPT | marks.SUBSCRIPT | marks.CENTS)
        node.within = parent.within | node.marks
        node.depth = parent.depth + 1
        node.path = extended(parent.path ^ node.tag ^ node.first_class, 0)
        if node.marks & marks.NUMBERED and node.number == NO_NUMBER:
            node.number = _count_items(nodes, index) if node.marks & marks.REVERSED else 1
        if node.marks & marks.ITEM:
            _number_item(nodes, node)


@subroutine
def _count_items(nodes: np.ndarray, index: int) -> int:
    child, count = index + 1, 0
    while child < nodes[index].after:
        if nodes[child].marks & marks.ITEM:
            count += 1
        child = nodes[child].after
    return count


@subroutine
def _number_item(nodes: np.ndarray, item: np.record) -> None:
    owner = nodes[item.parent]
    if not owner.marks & (marks.LIST | marks.ITEM):  # some pages wrap each item
        owner = nodes[owner.parent]
    if owner.marks & marks.NUMBERED:
        item.marks |= owner.marks & (marks.LETTERED | marks.ROMAN | marks.CAPITALS)
        if item.number == NO_NUMBER:
            item.number = owner.number
        owner.number = item.number + (-1 if owner.marks & marks.REVERSED else 1)
    else:
        item.number = NO_NUMBER


def read_tree(body: bytes) -> Tree:
    """Reads a <body> element as the parser writes it out."""
    html = np.frombuffer(body, np.uint8)
    nodes = np.zeros(2 * np.count_nonzero(html == LESS) + 1, NODE)
    names = np.empty(len(html) // 2 + 1, np.int64)
    nodes = nodes[: _read_nodes(html, nodes, names)]
    _pass_up(nodes)
    _pass_down(nodes)
    return Tree(html, nodes, names)

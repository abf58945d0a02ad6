"""One pass over a page's markup before it is parsed.

It measures what makes parsing slow, and leaves out what has no bearing on the text: scripts, styles,
comments, drawings and most attributes. That is over half of a typical page.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from elmod_assets.crawl.page.compiling import kernel, subroutine
from elmod_assets.crawl.page.formulas import IMAGE_CLASSES
from elmod_assets.crawl.page.scanning import (
    GREATER,
    LESS,
    LOWER_CASE,
    SLASH,
    SPACE,
    Bytes,
    find,
    flags_of,
    is_letter,
    key_of,
    read_attribute,
    read_name,
    vocabulary,
)
from elmod_assets.crawl.prescan import SLOTS, first_slot

_NEVER_NESTED, _NO_TEXT, _NEEDLESS, _FORMATTING, _FOR_THE_DOM, _ITEM, _LIST = (1 << bit for bit in range(7))
_TAGS = vocabulary(
    {
        # They have no end tag, or the next one of their kind closes them.
        _NEVER_NESTED: "a area base br col embed hr img input link meta param source track wbr "
        "p li dd dt option optgroup tr td th thead tbody tfoot body html head form",
        _NO_TEXT: "script style iframe noembed noframes textarea",
        # The parser goes through all the options of a list for each new one.
        _NEEDLESS: "option optgroup link source path g use defs circle rect line polygon polyline stop",
        # The parser opens these again in each later paragraph until they are closed.
        _FORMATTING: "a b big code em font i nobr s small strike strong tt u",
        _FOR_THE_DOM: "math xmp plaintext",
        _ITEM: "li dd dt",
        _LIST: "ul ol dl",
    }
)
_WANTED = 1
_ATTRIBUTES = vocabulary(
    {
        _WANTED: "class id role itemprop style hidden aria-hidden colspan rowspan start value reversed type "
        "aria-level name content alt alttext encoding display open close separators linethickness"
    }
)
_SVG, _TABLE, _TD, _LI, _A, _IMG, _META = map(key_of, "svg table td li a img meta".split())
_HREF, _TYPE, _CLASS = map(key_of, "href type class".split())
_FORMULA_TYPE = key_of("math")  # as in <script type="math/tex">
_FORMULA_IMAGES = vocabulary({_WANTED: " ".join(IMAGE_CLASSES)})
_NOAI, _TDM = (int.from_bytes(word, "big") for word in (b"noai", b"tdm-"))
_DASH, _BANG, _QUESTION_MARK, _HASH = b"-!?#"
_ESCAPED_LESS = np.frombuffer(b"&lt;", np.uint8)
_LINK, _LINK_INTO_PAGE = np.frombuffer(b" href=x", np.uint8), np.frombuffer(b" href=#", np.uint8)
_MOST_REOPENED = 4  # of each formatting element
_LONGEST_REOPENED_ATTRIBUTE = 200
_memcpy = types.ExternalFunction("memcpy", types.intp(types.intp, types.intp, types.intp))
_NESTING = np.dtype(
    [
        ("depth", np.int64),
        ("tables", np.int64),  # how many are open
        ("last_item", np.int64),  # the key of the last list item, until something closes it
    ]
)


class Tidied(NamedTuple):
    html: bytes
    nesting: int  # the most elements open at once
    attributes: int  # the most of one element
    has_formulas: bool  # or other elements that `rewrite_formulas` must see to
    may_opt_out: bool  # without such a <meta>, the tree need not be searched


@subroutine
def _after_comment(page: Bytes, at: int) -> int:
    """Returns where the comment ends. One such as <!doctype> or <?xml?> ends at the first `>`."""
    is_true_comment = page[at + 2] == _DASH and page[at + 3] == _DASH
    at = find(page, at, GREATER)
    while is_true_comment and at < len(page) and not (page[at - 1] == _DASH and page[at - 2] == _DASH):
        at = find(page, at + 1, GREATER)
    return at + 1


@subroutine
def _end_tag(page: Bytes, at: int, key: int) -> int:
    """Returns where the next end tag with this name begins, or the page's end."""
    at = find(page, at, LESS)
    while at + 2 < len(page):
        if page[at + 1] == SLASH and read_name(page[: at + 12], at + 2)[0] == key:
            return at
        at = find(page, at + 1, LESS)
    return len(page)


@subroutine
def _tag_follows(page: Bytes, at: int) -> bool:
    while at < len(page) and page[at] <= SPACE:
        at += 1
    return at < len(page) and page[at] == LESS


@subroutine
def _hints_at_opt_out(tag: Bytes) -> bool:
    """Returns whether the tag has "noai" or "tdm-" in it."""
    last_four = 0
    for byte in tag:
        last_four = (last_four << 8 | byte | LOWER_CASE) & 0xFFFFFFFF
        if last_four == _NOAI or last_four == _TDM:  # noqa: SIM109
            return True
    return False


@subroutine
def _append(out: Bytes, written: int, source: Bytes, start: int, end: int) -> int:
    """Copies `source[start:end]` to the end of the output, and returns the output's new size."""
    if not (0 <= start <= end <= len(source) and written + end - start <= len(out)):
        raise IndexError("the copy is out of bounds")
    _memcpy(np.intp(out.ctypes.data) + written, np.intp(source.ctypes.data) + start, end - start)
    return written + end - start


@subroutine
def _copy_attributes(page: Bytes, at: int, tag: int, out: Bytes, written: int) -> tuple[int, int, int, int]:
    """Returns the place of the tag's `>`, the new size of `out`, the attributes' number, and the kind.

    The kind is the key of the first word of its `type`, or of an image's `class`.
    """
    longest = _LONGEST_REOPENED_ATTRIBUTE if flags_of(_TAGS, tag) & _FORMATTING else len(page)
    count = kind = 0
    while at < len(page) and page[at] != GREATER:
        attribute = read_attribute(page, at)
        at = attribute.end
        if attribute.key:
            count += 1
        if attribute.key == (_CLASS if tag == _IMG else _TYPE):
            kind = read_name(page[: attribute.value_end], attribute.value_start)[0]
        if attribute.key == _HREF and tag == _A:
            into_page = attribute.value_start < attribute.value_end and page[attribute.value_start] == _HASH
            written = _append(out, written, _LINK_INTO_PAGE if into_page else _LINK, 0, len(_LINK))
        elif flags_of(_ATTRIBUTES, attribute.key) and at - attribute.start <= longest:
            out[written] = SPACE
            written = _append(out, written + 1, page, attribute.start, at)
    return at, written, count, kind


@subroutine
def _follow_nesting(
    state: np.record,
    still_open: np.ndarray,
    around_table: np.ndarray,
    key: int,
    closing: bool,
    self_closing: bool,
) -> None:
    """Estimates the depth of the parser's tree after this tag."""
    flags, slot = flags_of(_TAGS, key), first_slot(np.uint64(key))
    if flags & _ITEM and not closing:
        if state.last_item and (state.last_item == _LI) != (key == _LI):  # neither closes the other
            state.depth += 1
        state.last_item = key
    elif flags & (_ITEM | _LIST):
        state.last_item = 0
    if key == _TD and state.tables:  # what the cell before left open ends with it
        state.depth = around_table[state.tables - 1] + 1
    elif closing and still_open[slot]:
        still_open[slot] -= 1
        state.depth = max(0, state.depth - 1)
        if key == _TABLE and state.tables:
            state.tables -= 1
            state.depth = around_table[state.tables]
    elif not closing and not flags & _NEVER_NESTED:
        if key == _TABLE:
            around_table[state.tables] = state.depth
            state.tables += 1
        in_svg = key == _SVG or still_open[first_slot(np.uint64(_SVG))] > 0
        if not (self_closing and in_svg) or key == _TABLE:  # only in SVG does a slash close a tag
            still_open[slot] += 1
            state.depth += 1


@kernel
def _tidy(
    page: Bytes, out: Bytes, state: np.record, still_open: np.ndarray, around_table: np.ndarray
) -> tuple[int, int, int, bool, bool]:
    """Writes the tidied markup to `out`. Returns its size, and then the other fields of `Tidied`."""
    at = written = deepest = most_attributes = 0
    has_formulas = may_opt_out = False
    while True:
        start = find(page, at, LESS)
        written = _append(out, written, page, min(at, start), start)
        if start + 3 >= len(page):
            return written, deepest, most_attributes, has_formulas, may_opt_out
        closing = page[start + 1] == SLASH
        name_start = start + 2 if closing else start + 1
        if not is_letter(page[name_start]):
            if closing or page[name_start] == _BANG or page[name_start] == _QUESTION_MARK:
                at = _after_comment(page, start)
            else:
                at, written = start + 1, _append(out, written, _ESCAPED_LESS, 0, len(_ESCAPED_LESS))
            continue
        key, name_end = read_name(page, name_start)
        flags, before_tag = flags_of(_TAGS, key), written
        written = _append(out, written, page, start, name_end)
        at, written, attributes, kind = _copy_attributes(page, name_end, key, out, written)
        self_closing = page[at - 1] == SLASH
        if self_closing:
            out[written], out[written + 1] = SPACE, SLASH
            written += 2
        out[written] = GREATER
        at, written = at + 1, written + 1
        most_attributes = max(most_attributes, attributes)
        if flags & _NO_TEXT and self_closing and _tag_follows(page, at):  # XHTML's way to leave it empty
            written = before_tag
            continue
        if flags & _NO_TEXT and not closing:
            content_start, at = min(at, len(page)), _end_tag(page, at, key)
            if kind == _FORMULA_TYPE:
                has_formulas, written = True, _append(out, written, page, content_start, at)
            continue
        if flags & _FOR_THE_DOM or (key == _IMG and flags_of(_FORMULA_IMAGES, kind)):
            has_formulas = True
        if key == _META and _hints_at_opt_out(page[start:at]):
            may_opt_out = True
        is_surplus = flags & _FORMATTING and still_open[first_slot(np.uint64(key))] >= _MOST_REOPENED
        if flags & _NEEDLESS or (is_surplus and not closing) or at > len(page):
            written = before_tag
        _follow_nesting(state, still_open, around_table, key, closing, self_closing)
        deepest = max(deepest, state.depth)


def tidy(page: bytes) -> Tidied:
    out = np.empty(4 * len(page) + 16, np.uint8)  # each byte may be a `<` to escape
    state, still_open = np.zeros(1, _NESTING)[0], np.zeros(SLOTS, np.int64)
    around_table = np.empty(len(page) // 6 + 1, np.int64)  # for each open table, the depth around it
    size, nesting, attributes, has_formulas, may_opt_out = _tidy(
        np.frombuffer(page.replace(b"\0", b""), np.uint8), out, state, still_open, around_table
    )
    return Tidied(out[:size].tobytes(), nesting, attributes, has_formulas, may_opt_out)

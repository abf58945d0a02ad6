"""One pass over a page's markup before it is parsed.

It measures what makes parsing slow, leaves out scripts, styles and comments, flags the elements whose name,
class or id names page furniture, and marks links and headings so that they can be told in the plain text.
A CSS selector for each furniture word would cost as much as the parsing itself.
"""

from typing import NamedTuple

import numpy as np
from numba import njit, types
from numpy.typing import NDArray

from elmod_assets.crawl.prescan import SLOTS, first_slot, pack, slot_of

FURNITURE = "x-f"  # the attribute that flags an element
LINK_START, LINK_END, HEADING, TITLE = "\x01\x02\x03\x04"
_FLAG = np.frombuffer(f" {FURNITURE}".encode(), np.uint8)
# Elements that have no end tag, or that the next one of their kind closes.
_NEVER_NESTED = (
    "a area base br col embed hr img input link meta param source track wbr "
    "p li dd dt option optgroup tr td th thead tbody tfoot body html head form"
)
_IGNORED = pack(_NEVER_NESTED.split())
_SCRIPT, _STYLE, _SVG, _TABLE, _TD, _A, _H1, _H6, _CLASS, _ID, _HREF = (
    np.uint64(int.from_bytes(name.encode(), "big"))
    for name in "script style svg table td a h1 h6 class id href".split()
)
_LESS, _GREATER, _SLASH, _EQUALS, _DASH, _BANG, _QUOTE, _APOSTROPHE = b"<>/=-!\"'"
_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))
_memcpy = types.ExternalFunction("memcpy", types.intp(types.intp, types.intp, types.intp))

Bytes = NDArray[np.uint8]
Table = NDArray[np.uint64]


class Tidied(NamedTuple):
    html: bytes
    nesting: int  # the most elements open at once
    attributes: int  # the most of one element


def furniture_table(words: list[str]) -> Table:
    """Words are compared by their first eight letters."""
    return pack([word.lower()[:8] for word in words])


@njit(cache=True, inline="always")
def _find(page: Bytes, at: int, byte: int) -> int:
    """The next place of the byte, or the page's end. C's memchr looks at many bytes at a time."""
    if at >= len(page):
        return at
    address = np.intp(page.ctypes.data)
    found = _memchr(address + at, np.intc(byte), len(page) - at)
    return found - address if found else len(page)


@njit(cache=True, inline="always")
def _name(page: Bytes, at: int) -> tuple[np.uint64, int]:
    key = np.uint64(0)
    while (
        at < len(page)
        and page[at] > 32
        and page[at] != _GREATER
        and page[at] != _SLASH
        and page[at] != _EQUALS
    ):
        key = (key << np.uint64(8)) | np.uint64(page[at] | 32)
        at += 1
    return key, at


@njit(cache=True, inline="always")
def _names_furniture(page: Bytes, start: int, end: int, table: Table) -> bool:
    """Splits `post-authorBox` into post, author and box."""
    key, length, after_lower = np.uint64(0), 0, False
    for at in range(start, end + 1):
        byte = page[at] if at < end else 32
        letter = 97 <= byte | 32 <= 122
        if length and (not letter or (byte < 97 and after_lower)):
            if table[slot_of(table, key)]:
                return True
            key, length = np.uint64(0), 0
        if letter:
            if length < 8:
                key = (key << np.uint64(8)) | np.uint64(byte | 32)
            length += 1
            after_lower = byte >= 97
    return False


@njit(cache=True, inline="always")
def _attributes(page: Bytes, at: int, table: Table) -> tuple[int, int, bool, bool]:
    """Where the tag ends, how many attributes it has, and whether it is furniture and has an address."""
    count, furniture, href, size = 0, False, False, len(page)
    while at < size and page[at] != _GREATER:
        if page[at] <= 32 or page[at] == _SLASH or page[at] == _EQUALS:
            at += 1
            continue
        key, at = _name(page, at)
        count += 1
        href |= key == _HREF
        while at < size and page[at] <= 32:
            at += 1
        if at == size or page[at] != _EQUALS:
            continue
        at += 1
        while at < size and page[at] <= 32:
            at += 1
        start = at
        if at < size and (page[at] == _QUOTE or page[at] == _APOSTROPHE):
            at = min(_find(page, at + 1, page[start]) + 1, size)
        else:
            while at < size and page[at] > 32 and page[at] != _GREATER:
                at += 1
        if key in (_CLASS, _ID) and not furniture:
            furniture = _names_furniture(page, start, at, table)
    return min(at + 1, size), count, furniture, href


@njit(cache=True, inline="always")
def _after_comment(page: Bytes, at: int) -> int:
    at += 4
    while at < len(page) and not (page[at] == _GREATER and page[at - 1] == _DASH and page[at - 2] == _DASH):
        at += 1
    return at + 1


@njit(cache=True, inline="always")
def _end_tag(page: Bytes, at: int, key: np.uint64) -> int:
    while at + 2 < len(page):
        if page[at] == _LESS and page[at + 1] == _SLASH and _name(page[: at + 9], at + 2)[0] == key:
            return at
        at = _find(page, at + 1, _LESS)
    return len(page)


@njit(cache=True, inline="always")
def _append(out: Bytes, written: int, part: Bytes) -> int:
    _memcpy(np.intp(out.ctypes.data) + written, np.intp(part.ctypes.data), len(part))
    return written + len(part)


@njit(cache=True)
def _tidy(page: Bytes, ignored: Table, table: Table, flag: Bytes) -> tuple[Bytes, int, int]:
    out = np.empty(3 * len(page), np.uint8)  # room for a flag and a mark in every tag
    still_open = np.zeros(SLOTS, np.int64)  # by a hash of the name
    outside = np.zeros(len(page) // 6 + 1, np.int32)  # for each open table, the depth around it
    at = written = tables = depth = deepest = most_attributes = 0
    while at < len(page):
        is_tag = page[at] == _LESS and at + 3 < len(page)
        if is_tag and page[at + 1] == _BANG and page[at + 2] == _DASH and page[at + 3] == _DASH:
            at = _after_comment(page, at)
            continue
        closing = is_tag and page[at + 1] == _SLASH
        if not is_tag or not 97 <= page[at + 1 + closing] | 32 <= 122:
            out[written] = page[at]
            written += page[at] > 4
            at += 1
            continue
        key, name_end = _name(page, at + 1 + closing)
        end, attributes, furniture, href = _attributes(page, name_end, table)
        if key in (_SCRIPT, _STYLE):
            at = end if closing else _end_tag(page, end, key)
            continue
        furniture = not closing and (furniture or _names_furniture(page, at + 1, name_end, table))
        if closing and key == _A:
            out[written] = 2
            written += 1
        if furniture and name_end < end:
            written = _append(out, _append(out, written, page[at:name_end]), flag)
        written = _append(out, written, page[name_end if furniture and name_end < end else at : end])
        if not closing and ((key == _A and href) or _H1 <= key <= _H6):
            out[written] = 1 if key == _A else 4 if key == _H1 else 3
            written += 1
        if key == _TD and tables:  # what the cell before left open ends with it
            depth = outside[tables - 1] + 1
        elif closing and still_open[first_slot(key)]:
            still_open[first_slot(key)] -= 1
            tables -= key == _TABLE and tables > 0
            depth = outside[tables] if key == _TABLE else max(0, depth - 1)
        elif not closing and not ignored[slot_of(ignored, key)]:
            if key == _TABLE:
                outside[tables] = depth
                tables += 1
            # Only in SVG does a slash close a tag.
            if page[end - 2] != _SLASH or not (key == _SVG or still_open[first_slot(_SVG)]) or key == _TABLE:
                still_open[first_slot(key)] += 1
                depth += 1
        deepest, most_attributes, at = max(deepest, depth), max(most_attributes, attributes), end
    return out[:written], deepest, most_attributes


def tidy(page: bytes, furniture: Table) -> Tidied:
    html, nesting, attributes = _tidy(np.frombuffer(page, np.uint8), _IGNORED, furniture, _FLAG)
    return Tidied(html.tobytes(), nesting, attributes)

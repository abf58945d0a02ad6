"""Two passes over a page's raw bytes that decide whether it is parsed at all."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

_SLOTS = 1024
# Elements that have no end tag, or that the next one of their kind closes.
_NEVER_NESTED = (
    "a area base br col embed hr img input link meta param source track wbr "
    "p li dd dt option optgroup tr td th thead tbody tfoot body html head form"
)


def pack(words: list[str]) -> NDArray[np.uint64]:
    """A hash table of words of up to 8 bytes, each held as one integer."""
    table = np.zeros(_SLOTS, np.uint64)
    for key in list({int.from_bytes(w.encode(), "big") for w in words if len(w.encode()) <= 8})[: _SLOTS // 2]:
        slot = (key * 0x9E3779B97F4A7C15 % 2**64) >> 54
        while table[slot]:
            slot = (slot + 1) % _SLOTS
        table[slot] = key
    return table


@njit(cache=True, inline="always")
def _slot(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Where `key` is, or the free place where it would be."""
    slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54))
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot  # type: ignore[return-value]


@njit(cache=True)
def count_markers(page: bytes, table: NDArray[np.uint64], enough: int) -> int:
    """How many different words of `table` stand between white space or tags, counted up to `enough`."""
    seen = np.zeros(_SLOTS, np.bool_)
    found, length, key = 0, 0, np.uint64(0)
    for byte in page:
        if byte > 32 and byte != 60 and byte != 62:
            key = (key << np.uint64(8)) | np.uint64(byte)
            length += 1
            continue
        if 0 < length <= 8:
            slot = _slot(table, key)
            if table[slot] and not seen[slot]:
                seen[slot] = True
                found += 1
                if found >= enough:
                    break
        length, key = 0, np.uint64(0)
    return found


_IGNORED = pack(_NEVER_NESTED.split())
_SCRIPT, _STYLE, _DIV = (np.uint64(int.from_bytes(name, "big")) for name in (b"script", b"style", b"div"))


@njit(cache=True, inline="always")
def _tag_name(page: bytes, start: int) -> tuple[np.uint64, int]:
    key, end = np.uint64(0), start
    while end < len(page) and page[end] > 32 and page[end] != 62 and page[end] != 47:
        key = (key << np.uint64(8)) | np.uint64(page[end] | 32)
        end += 1
        if end - start == 64:
            break
    return key, end


@njit(cache=True, inline="always")
def _rest_of_tag(page: bytes, at: int) -> tuple[int, int]:
    """The position of the tag's `>`, and the number of its attributes."""
    attributes, last = 0, 32
    while at < len(page) and page[at] != 62:
        byte = page[at]
        if last == 61 and (byte == 34 or byte == 39):
            at += 1
            while at < len(page) and page[at] != byte:
                at += 1
        elif byte > 32 and last != 61 and (page[at - 1] <= 32 or last == 34 or last == 39 or last == 47):
            attributes += 1
        if byte > 32:
            last = byte
        at += 1
    return at, attributes


@njit(cache=True)
def _shape(page: bytes, ignored: NDArray[np.uint64]) -> tuple[int, int]:
    still_open = np.zeros(_SLOTS, np.int64)  # by a hash of the name
    depth = deepest = most_attributes = at = 0
    inside = np.uint64(0)  # a script or style, where `<` starts nothing but its end tag
    while at + 3 < len(page):
        at += 1
        if page[at - 1] != 60:
            continue
        closing = page[at] == 47
        if not 97 <= page[at + closing] | 32 <= 122 or (inside and not closing):
            continue
        key, end = _tag_name(page, at + closing)
        if inside:
            inside = np.uint64(0) if key == inside else inside
            continue
        at, attributes = _rest_of_tag(page, end)
        most_attributes = max(most_attributes, attributes)
        slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54)
        if closing:
            if still_open[slot]:
                still_open[slot] -= 1
                depth -= 1
        elif key in (_SCRIPT, _STYLE):
            inside = key
        elif not ignored[_slot(ignored, key)] and (page[min(at, len(page)) - 1] != 47 or key == _DIV):
            still_open[slot] += 1
            depth += 1
            deepest = max(deepest, depth)
    return deepest, most_attributes


def shape(page: bytes) -> tuple[int, int]:
    """The most elements open at once, and the most attributes of one. Parsing is quadratic in both."""
    return _shape(page, _IGNORED)

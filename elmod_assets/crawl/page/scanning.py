"""Reading names and attributes out of HTML in compiled code. A name is held as a hash, called its key."""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from elmod_assets.crawl.page.compiling import subroutine
from elmod_assets.crawl.prescan import SLOTS, hash_table, slot_of

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

LESS, GREATER, SLASH, EQUALS, QUOTE, APOSTROPHE, SPACE, NEWLINE = b"<>/=\"' \n"
LOWER_CASE = 32  # the bit that tells a from A
_memchr = types.ExternalFunction("memchr", types.intp(types.intp, types.intc, types.intp))


@subroutine
def extended(key: int, byte: int) -> int:
    """Returns the key of a name that is one byte longer. Case makes no difference."""
    return (key * 1_000_003 + (byte | LOWER_CASE)) & (1 << 42) - 1


def key_of(name: str) -> int:
    key = 0
    for byte in name.encode():
        key = extended(key, byte)
    return key


class Vocabulary(NamedTuple):
    """A hash table from keys to bit flags."""

    keys: NDArray[np.uint64]
    flags: Integers


def vocabulary(names_by_flag: dict[int, str]) -> Vocabulary:
    pairs = [(key_of(name), flag) for flag, names in names_by_flag.items() for name in names.split()]
    keys, flags = hash_table(np.array([key for key, _ in pairs], np.uint64)), np.zeros(SLOTS, np.int64)
    for key, flag in pairs:
        flags[keys == key] |= flag
    return Vocabulary(keys, flags)


@subroutine
def flags_of(known: Vocabulary, key: int) -> int:
    return known.flags[slot_of(known.keys, np.uint64(key))]


@subroutine
def is_letter(byte: int) -> bool:
    return 97 <= byte | LOWER_CASE <= 122


@subroutine
def is_capital(byte: int) -> bool:
    return 65 <= byte <= 90


@subroutine
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@subroutine
def find(page: Bytes, at: int, byte: int) -> int:
    """Returns the next place of the byte, or the page's end. C's memchr looks at many bytes at a time."""
    if at >= len(page):
        return len(page)
    address = np.intp(page.ctypes.data)
    found = _memchr(address + at, np.intc(byte), len(page) - at)
    return found - address if found else len(page)


@subroutine
def read_name(page: Bytes, at: int) -> tuple[int, int]:
    """Returns the key of the tag's or attribute's name, and where it ends."""
    key = 0
    while at < len(page):
        byte = page[at]
        if byte <= SPACE or byte == GREATER or byte == SLASH or byte == EQUALS:  # noqa: SIM109
            break
        key = extended(key, byte)
        at += 1
    return key, at


class Attribute(NamedTuple):
    key: int  # 0 if the tag has no more attributes
    start: int
    value_start: int
    value_end: int
    end: int


@subroutine
def read_attribute(page: Bytes, at: int) -> Attribute:
    """Returns the tag's next attribute. After the last one, `end` is at the tag's `>`, or the page's end."""
    size = len(page)
    while at < size and (page[at] <= SPACE or page[at] == SLASH or page[at] == EQUALS):
        at += 1
    start = at
    key, name_end = read_name(page, at)
    at = name_end
    while at < size and page[at] <= SPACE:
        at += 1
    if at == size or page[at] != EQUALS:
        return Attribute(key, start, name_end, name_end, name_end)
    at += 1
    while at < size and page[at] <= SPACE:
        at += 1
    if at < size and (page[at] == QUOTE or page[at] == APOSTROPHE):
        value_end = find(page, at + 1, page[at])
        return Attribute(key, start, at + 1, value_end, min(value_end + 1, size))
    value_start = at
    while at < size and page[at] > SPACE and page[at] != GREATER:
        at += 1
    return Attribute(key, start, value_start, at, at)

"""A look at a page's raw bytes that spares parsing those that cannot be in the language."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

SLOTS = 1024


def pack(words: list[str]) -> NDArray[np.uint64]:
    """A hash table of words of up to 8 bytes, each held as one integer."""
    table = np.zeros(SLOTS, np.uint64)
    for key in list({int.from_bytes(w.encode(), "big") for w in words if len(w.encode()) <= 8})[: SLOTS // 2]:
        slot = (key * 0x9E3779B97F4A7C15 % 2**64) >> 54
        while table[slot]:
            slot = (slot + 1) % SLOTS
        table[slot] = key
    return table


@njit(cache=True, inline="always")
def slot_of(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Where `key` is, or the free place where it would be."""
    slot = np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54))
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (SLOTS - 1)
    return slot  # type: ignore[return-value]


@njit(cache=True)
def count_markers(page: bytes, table: NDArray[np.uint64], enough: int) -> int:
    """How many different words of `table` stand between white space or tags, counted up to `enough`."""
    seen = np.zeros(SLOTS, np.bool_)
    found, length, key = 0, 0, np.uint64(0)
    for byte in page:
        if byte > 32 and byte != 60 and byte != 62:
            key = (key << np.uint64(8)) | np.uint64(byte)
            length += 1
            continue
        if 0 < length <= 8:
            slot = slot_of(table, key)
            if table[slot] and not seen[slot]:
                seen[slot] = True
                found += 1
                if found >= enough:
                    break
        length, key = 0, np.uint64(0)
    return found

"""A look at a page's raw bytes that spares parsing those that cannot be in the language."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

SLOTS = 1024
_GATHER = np.uint64(0x0102040810204080)  # moves the lowest bit of each byte into the highest byte


@njit(cache=True, inline="always")
def first_slot(key: np.uint64) -> int:
    return np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54))  # type: ignore[return-value]


@njit(cache=True, inline="always")
def slot_of(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Where `key` is, or the free place where it would be."""
    slot = first_slot(key)
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (SLOTS - 1)
    return slot


@njit(cache=True)
def hash_table(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    table = np.zeros(SLOTS, np.uint64)
    for key in keys:
        table[slot_of(table, key)] = key
    return table


def pack(words: list[str]) -> NDArray[np.uint64]:
    """A hash table of words of up to 8 bytes, each held as one integer."""
    keys = {int.from_bytes(word.encode(), "big") for word in words if len(word.encode()) <= 8}
    return hash_table(np.array(list(keys)[: SLOTS // 2], np.uint64))


@njit(cache=True, inline="always")
def _gaps_from(gaps: NDArray[np.uint64], block: int) -> np.uint64:
    """64 bytes that are 0 or 1, as bits."""
    bits = np.uint64(0)
    for part in range(8):
        bits |= (gaps[8 * block + part] * _GATHER) >> np.uint64(56) << np.uint64(8 * part)
    return bits


@njit(cache=True)
def count_markers(page: NDArray[np.uint8], table: NDArray[np.uint64], enough: int) -> int:
    """How many different words of `table` stand between white space or tags, counted up to `enough`.

    Nearly every page of a crawl is read to its end here. A branch for each byte takes over twice as long
    as these bit masks, which lead straight to the short words.
    """
    flags, seen, one = np.zeros(len(page) // 64 * 64 + 128, np.uint8), np.zeros(SLOTS, np.bool_), np.uint64(1)
    for at in range(len(page)):
        flags[at] = (page[at] <= 32) | (page[at] == 60) | (page[at] == 62)
    gaps, found, before = flags.view(np.uint64), 0, one
    following = _gaps_from(gaps, 0)
    for block in range(len(flags) // 64 - 1):
        bits, following, ends_soon = following, _gaps_from(gaps, block + 1), np.uint64(0)
        for ahead in range(1, 9):
            ends_soon |= bits >> np.uint64(ahead) | following << np.uint64(64 - ahead)
        starts, before = (bits << one | before) & ~bits & ends_soon, bits >> np.uint64(63)
        while starts:
            place = np.uint64(trailing_zeros(starts))
            starts &= starts - one
            length = np.uint64(trailing_zeros(bits >> place | following << one << (np.uint64(63) - place)))
            start, key = np.uint64(64 * block) + place, np.uint64(0)
            if start + np.uint64(8) <= len(page):
                for step in range(8):
                    key = key << np.uint64(8) | np.uint64(page[start + np.uint64(step)])
                key >>= np.uint64(64) - np.uint64(8) * length
            else:
                for byte in page[start : start + length]:
                    key = key << np.uint64(8) | np.uint64(byte)
            slot = slot_of(table, key)
            if table[slot] and not seen[slot]:
                seen[slot] = True
                found += 1
                if found >= enough:
                    return found
    return found

"""A look at a page's raw bytes that spares parsing those that cannot be in the language."""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

SLOTS = 1024  # of a hash table
_SPACE, _LESS, _GREATER = b" <>"
_ONE = np.uint64(1)
_GATHER = np.uint64(0x0102040810204080)  # moves the lowest bit of each byte into the highest byte


@njit(cache=True, inline="always")
def first_slot(key: np.uint64) -> int:
    """Returns the slot at which the search for a key begins: the top ten bits of its Fibonacci hash."""
    return np.int64((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(54))  # type: ignore[return-value]


@njit(cache=True, inline="always")
def slot_of(table: NDArray[np.uint64], key: np.uint64) -> int:
    """Returns the slot that holds the key, or the free one where it would be."""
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


def marker_table(words: list[str]) -> NDArray[np.uint64]:
    """Returns a hash table of the words of up to 8 bytes, each held as one integer."""
    keys = {int.from_bytes(word.encode(), "big") for word in words if len(word.encode()) <= 8}
    return hash_table(np.array(list(keys)[: SLOTS // 2], np.uint64))


@njit(cache=True, inline="always")
def _gap_mask(eights: NDArray[np.uint64], block: int) -> np.uint64:
    """Returns a block of 64 bytes that are 0 or 1 as a mask of bits. `eights` has 8 bytes an integer."""
    bits = np.uint64(0)
    for part in range(8):
        bits |= (eights[8 * block + part] * _GATHER) >> np.uint64(56) << np.uint64(8 * part)
    return bits


@njit(cache=True, inline="always")
def _word_key(page: NDArray[np.uint8], start: np.uint64, length: np.uint64) -> np.uint64:
    """Returns a word of up to 8 bytes as one integer."""
    key = np.uint64(0)
    if start + np.uint64(8) <= len(page):  # a loop of fixed length compiles to a single load
        for step in range(8):
            key = key << np.uint64(8) | np.uint64(page[start + np.uint64(step)])
        return key >> np.uint64(64) - np.uint64(8) * length
    for byte in page[start : start + length]:
        key = key << np.uint64(8) | np.uint64(byte)
    return key


@njit(cache=True)
def count_markers(page: NDArray[np.uint8], table: NDArray[np.uint64], enough: int) -> int:
    """Counts the different words of `table` that stand between white space or tags, up to `enough`.

    Nearly every page of a crawl is read to its end here. A branch for each byte takes over twice as long as
    these bit masks, which lead straight to the short words.
    """
    is_gap = np.zeros(len(page) // 64 * 64 + 128, np.uint8)  # in whole blocks of 64 bytes, and one more
    for at in range(len(page)):
        is_gap[at] = (page[at] <= _SPACE) | (page[at] == _LESS) | (page[at] == _GREATER)
    seen, found = np.zeros(SLOTS, np.bool_), 0
    eights = is_gap.view(np.uint64)
    # Bit i of a mask stands for byte i of the block.
    gap_before, next_gaps = _ONE, _gap_mask(eights, 0)
    for block in range(len(is_gap) // 64 - 1):
        gaps, next_gaps = next_gaps, _gap_mask(eights, block + 1)
        ends_soon = np.uint64(0)  # a gap follows within 8 bytes
        for ahead in range(1, 9):
            ends_soon |= gaps >> np.uint64(ahead) | next_gaps << np.uint64(64 - ahead)
        follows_gap = gaps << _ONE | gap_before
        word_starts = follows_gap & ~gaps & ends_soon
        gap_before = gaps >> np.uint64(63)
        while word_starts:
            place = np.uint64(trailing_zeros(word_starts))
            word_starts &= word_starts - _ONE  # clears that bit
            gaps_from_here = gaps >> place | next_gaps << _ONE << (np.uint64(63) - place)
            length = np.uint64(trailing_zeros(gaps_from_here))
            slot = slot_of(table, _word_key(page, np.uint64(64 * block) + place, length))
            if table[slot] and not seen[slot]:
                seen[slot] = True
                found += 1
                if found >= enough:
                    return found
    return found

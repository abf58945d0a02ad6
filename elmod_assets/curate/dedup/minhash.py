"""datasketch's MinHash for a whole batch at once, and the keys under which candidates meet."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from elmod_assets.text.words import Hashes, Positions, Words, mix

Signatures = NDArray[np.uint32]
ShortSignatures = NDArray[np.uint16]  # the lower half of each value, as it is stored


@cache
def _permutations(count: int) -> Signatures:
    from datasketch import MinHash

    return np.ascontiguousarray(MinHash(num_perm=count, scheme="affine32").permutations)


@njit(cache=True)
def _signatures(shingles: Signatures, bounds: Positions, a: Signatures, b: Signatures) -> Signatures:
    signatures = np.full((len(bounds) - 1, len(a)), 0xFFFFFFFF, np.uint32)
    for text in range(len(bounds) - 1):
        row = signatures[text]
        for value in shingles[bounds[text] : bounds[text + 1]]:
            # MurmurHash3's 32-bit finalizer, which datasketch applies before the permutations.
            value = np.uint32((value ^ (value >> 16)) * 0x85EBCA6B)
            value = np.uint32((value ^ (value >> 13)) * 0xC2B2AE35)
            value = np.uint32(value ^ (value >> 16))
            for k in range(len(a)):
                row[k] = min(row[k], np.uint32(a[k] * value + b[k]))
    return signatures


def signatures(shingles: Words, permutations: int) -> Signatures:
    """Returns what datasketch gives when its hash function is a shingle's lower 32 bits."""
    return _signatures(shingles.hashes.astype(np.uint32), shingles.bounds, *_permutations(permutations))


@njit(cache=True)
def document_keys(exact: Hashes, short: ShortSignatures, bands: int, rows: int) -> Hashes:
    """Returns for each document the key of its exact hash and one for each band."""
    keys = np.empty((len(exact), bands + 1), np.uint64)
    for doc in range(len(exact)):
        keys[doc, 0] = exact[doc, 0]
        for band in range(bands):
            key = np.uint64(band + 1) << np.uint64(32)
            for value in short[doc, band * rows : (band + 1) * rows]:
                key = mix(key ^ np.uint64(value))
            keys[doc, band + 1] = key
    return keys

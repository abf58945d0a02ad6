"""A small sorted file that says in which shards the documents of an input file are.

A key is the first half of those documents' ids, and a place is a shard's number in a listing.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from elmod_assets.store.files import local

_ROW = np.dtype([("key", "<u8"), ("place", "<u8")])


def key_table(keys_and_places: Iterable[tuple[str, int]]) -> bytes:
    rows = np.array([(int(key, 16), place) for key, place in keys_and_places], _ROW)
    return rows[np.argsort(rows["key"], kind="stable")].tobytes()


def places_by_key(table: Path, keys: Iterable[str]) -> list[tuple[str, int]]:
    """Returns those of the keys that the table has, each with its place."""
    rows, wanted = np.fromfile(local(table), _ROW), list(keys)
    numbers = np.array([int(key, 16) for key in wanted], np.uint64)
    firsts, ends = rows["key"].searchsorted(numbers, "left"), rows["key"].searchsorted(numbers, "right")
    return [
        (wanted[found], place)
        for found in np.flatnonzero(ends > firsts)
        for place in rows["place"][firsts[found] : ends[found]].tolist()
    ]

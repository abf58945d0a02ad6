"""Exact and near copies. Documents are taken in order, and one is dropped if it matches an earlier survivor.

So a text never loses its last copy to a chain of documents that each resemble the next. That choice is one
task, which sees only the documents that share a key with another.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numba import njit

from elmod_assets.curate.dedup.members import SHARD_SHIFT, Group, Member, ids_of
from elmod_assets.curate.dedup.minhash import Short, document_keys
from elmod_assets.curate.dedup.piles import Dealt, Pile, Rows, deal, pile_of, rows_in
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.curate.dedup.signatures import read_fingerprints
from elmod_assets.recipe.curation import Dedup
from elmod_assets.text.words import Positions

EXACT_COPY, NEAR_COPY = "exact_duplicate", "near_duplicate"
_EXACT = 2.0  # stands in for a similarity
# Thousands of pages from one template can share a band without being copies. Comparing each with all
# the others would be quadratic.
_MAX_CANDIDATES = 64
_ROWS_AT_ONCE = 50_000
_NONE = -1


def _keyed(settings: Dedup, member: Member) -> Iterator[Rows]:
    """The detail is the key's slot: 0 for the exact hash, and then one for each band."""
    dropped = member.dropped()
    for batch in read_fingerprints(member.signatures):
        stays = ~np.isin(numbers := member.numbers(batch.ids), dropped)
        keys = document_keys(batch.exact, batch.minhash, settings.bands, settings.rows)[stays]
        rows = np.empty((*keys.shape, 3), np.int64)
        rows[..., 0], rows[..., 1] = keys.view(np.int64), numbers[stays, None]
        rows[..., 2] = np.arange(keys.shape[1])
        yield rows.reshape(-1, 3)


def _with_both_ends(links: Rows) -> Rows:
    ends = np.full_like(links, _NONE)
    ends[:, 0] = links[:, 2]
    return np.concatenate([links, ends])


def _width(settings: Dedup) -> int:
    """Of a candidate's row: its number, its exact hash, a link for each slot, and its MinHash."""
    return 3 + settings.bands + 1 + -(-settings.permutations // 4)


def _candidates(settings: Dedup, group: Group, pile: Pile, stem: Path) -> list[Dealt]:
    links, end = rows_in(pile), 3 + settings.bands + 1
    numbers, places = np.unique(links[:, 0], return_inverse=True)
    previous = np.full((len(numbers), settings.bands + 2), _NONE)  # the last slot takes the far ends
    previous[places, links[:, 1]] = links[:, 2]
    shards = set((numbers >> SHARD_SHIFT).tolist())

    def batches() -> Iterator[tuple[Rows, Positions]]:
        for member in (member for member in group if member.number in shards):
            for batch in read_fingerprints(member.signatures):
                own = member.numbers(batch.ids)
                places = np.searchsorted(numbers, own).clip(max=len(numbers) - 1)
                linked = numbers[places] == own
                rows = np.zeros((linked.sum(), _width(settings)), np.int64)
                rows[:, 0], rows[:, 1:3] = own[linked], batch.exact[linked].view(np.int64)
                rows[:, 3:end] = previous[places[linked], :-1]
                rows.view(np.uint16)[:, 4 * end :][:, : settings.permutations] = batch.minhash[linked]
                yield rows, np.zeros(len(rows), np.int64)

    return deal(batches(), 1, _ROWS_AT_ONCE, stem)


@njit(cache=True)
def _choose(
    numbers: Positions, table: Rows, short: Short, slots: int, size: int, first: int, needed: float
) -> tuple[Positions, np.ndarray]:
    """For each candidate from `first` on, the row that it is a copy of, and how alike they are."""
    match = np.full(len(table), _NONE, np.int64)
    score, previous, at = np.zeros(len(table)), table[:, 3 : 3 + slots], 4 * (3 + slots)
    for doc in range(len(table)):
        for slot in range(slots):
            if previous[doc, slot] == _NONE:
                continue
            other = np.searchsorted(numbers, previous[doc, slot])
            if match[other] != _NONE:  # skip it, so that chains hold survivors only
                other = previous[other, slot]
            previous[doc, slot] = other
            for _ in range(_MAX_CANDIDATES if doc >= first else 0):
                if other == _NONE:
                    break
                if slot:
                    similarity = (
                        np.count_nonzero(short[doc][at : at + size] == short[other][at : at + size]) / size
                    )
                else:
                    similarity = np.float64(_EXACT if table[doc, 2] == table[other, 2] else -1.0)
                if similarity >= needed and similarity > score[doc]:
                    match[doc], score[doc] = other, similarity
                other = previous[other, slot]
    return match, score


def _decide(settings: Dedup, candidates: Pile, own: range, stem: Path) -> list[Dealt]:
    """Rows of a copy, its survivor, and their similarity. The candidates are mapped from a local file."""
    with tempfile.TemporaryFile() as file:
        numbers = []
        for piece in candidates:
            file.write((rows := rows_in([piece], _width(settings))).data)
            numbers.append(rows[:, 0].copy())
        file.flush()
        table, known = (
            np.asarray(np.memmap(file, np.int64, "r+")).reshape(-1, _width(settings)),
            np.concatenate(numbers),
        )
        first = int(np.searchsorted(known, own.start << SHARD_SHIFT))
        sizes = settings.bands + 1, settings.permutations
        match, score = _choose(known, table, table.view(np.uint16), *sizes, first, settings.min_similarity)
    copies = np.flatnonzero(match != _NONE)
    rows = np.stack([known[copies], known[match[copies]], score[copies].view(np.int64)], axis=1)
    return deal([(rows, (rows[:, 0] >> SHARD_SHIFT) - own.start)], len(own), len(rows), stem)


def with_copies(shuffle: Shuffle, settings: Dedup) -> list[Member]:
    """The source's own shards, each with its copies."""
    own, folder = range(shuffle.own[0].number, shuffle.own[-1].number + 1), shuffle.folder
    groups = shuffle.links(
        partial(_keyed, settings),
        lambda m: (settings.bands + 1) * m.count("documents"),
        False,
        _with_both_ends,
    )
    calls = [
        partial(_candidates, settings, g, pile, folder / f"candidates-{g[0].number}") for g, pile in groups
    ]
    candidates = pile_of(shuffle.deal(calls), 0)
    files = shuffle.deal([partial(_decide, settings, candidates, own, folder / "copies")] * bool(candidates))
    return [replace(member, copies=pile_of(files, place)) for place, member in enumerate(shuffle.own)]


def verdicts(member: Member, owners: Rows) -> pl.DataFrame:
    """A row for each copy in the shard."""
    rows, similarity = rows_in(member.copies), pl.col("similarity")
    frame = pl.DataFrame(
        {
            "number": rows[:, 0],
            "duplicate_of": ids_of(rows[:, 1], owners),
            "similarity": rows[:, 2].view(float),
        }
    )
    level = pl.when(similarity == _EXACT).then(pl.lit(EXACT_COPY)).otherwise(pl.lit(NEAR_COPY))
    return frame.with_columns(similarity.clip(upper_bound=1), level=level)

"""Exact and near copies. Documents are taken in order, and one is dropped if it matches an earlier survivor.

So a text never loses its last copy to a chain of documents that each resemble the next.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numba import njit

from elmod_assets.curate.dedup.ledger import Ids, Table
from elmod_assets.curate.dedup.minhash import Short, document_keys
from elmod_assets.curate.dedup.piles import Bloom, Piles
from elmod_assets.curate.dedup.signatures import Fingerprints, read_fingerprints
from elmod_assets.curate.words import Hashes, Positions
from elmod_assets.recipe.curation import Dedup
from elmod_assets.store.shards import Shard

EXACT_COPY, NEAR_COPY = "exact_duplicate", "near_duplicate"
_EXACT = 2.0  # stands in for a similarity
# Thousands of pages from one template can share a band without being copies. Comparing each with all
# the others would be quadratic.
_MAX_CANDIDATES = 64


class Earlier(NamedTuple):
    """One shard of a source that was ingested before."""

    signatures: Shard
    verdicts: Shard

    def survives(self, ids: pl.Series) -> np.ndarray:
        copies = self.verdicts.read("doc_id", "duplicate_of").drop_nulls()["doc_id"]
        return ~ids.is_in(copies.implode()).to_numpy()


@njit(cache=True)
def _choose(
    exact: Hashes,
    short: Short,
    previous: Positions,
    first: int,
    needed: float,
    match: Positions,
    score: np.ndarray,
) -> None:
    """`previous` and `match` hold a document's number plus one, and zero for none."""
    slots = previous.shape[1]
    for doc in range(first, len(exact)):
        for slot in range(slots):
            other = previous[doc, slot]
            if other and match[other - 1]:  # skip it, so that chains hold survivors only
                other = previous[doc, slot] = previous[other - 1, slot]
            for _ in range(_MAX_CANDIDATES):
                if not other:
                    break
                if slot:
                    similarity = np.count_nonzero(short[doc] == short[other - 1]) / short.shape[1]
                else:
                    similarity = _EXACT if exact[doc, 1] == exact[other - 1, 1] else -1.0
                if similarity >= needed and similarity > score[doc]:
                    match[doc], score[doc] = other, similarity
                other = previous[other - 1, slot]


class Copies:
    def __init__(
        self, own: Sequence[Shard], earlier: Sequence[Earlier], settings: Dedup, folder: Path
    ) -> None:
        self._settings, self._budget = settings, settings.memory_mb << 18  # a quarter each
        self._ids = Ids(folder / "ids")
        self._exact = Table(folder / "exact", np.uint64, 2)
        self._short = Table(folder / "minhash", np.uint16, settings.permutations)
        slots = settings.bands + 1
        keys = slots * sum(int(shard.counts.get("documents", 0)) for shard in own)
        piles = Piles(folder, 2 * keys if earlier else keys, self._budget)
        for batch in self._relevant(own, earlier, keys):
            self._enter(batch, piles)
        self.first = self._ids.rows
        for shard in own:
            for batch in read_fingerprints(shard):
                self._enter(batch, piles)
        documents = self._ids.rows
        previous = Table(folder / "previous", np.int64, slots).mapped(documents)
        for places, before in piles.repeats(to_first=False):
            previous.ravel()[places] = before // slots + 1
        self._match = Table(folder / "match", np.int64).mapped(documents).ravel()
        self._score = Table(folder / "score", np.float64).mapped(documents).ravel()
        tables = self._exact.mapped(), self._short.mapped()
        _choose(*tables, previous, self.first, settings.min_similarity, self._match, self._score)

    def _keys(self, batch: Fingerprints) -> Hashes:
        return document_keys(batch.exact, batch.minhash, self._settings.bands, self._settings.rows)

    def _relevant(
        self, own: Sequence[Shard], earlier: Sequence[Earlier], keys: int
    ) -> Iterator[Fingerprints]:
        """The earlier survivors that may share a key with this source."""
        bloom = Bloom(keys, self._budget)
        for shard in own if earlier else ():
            for batch in read_fingerprints(shard):
                bloom.add(self._keys(batch))
        for other in earlier:
            for batch in read_fingerprints(other.signatures):
                if (hit := bloom.may_hold(self._keys(batch)).any(axis=1)).any():
                    hit &= other.survives(batch.ids)
                    yield Fingerprints(batch.ids.filter(hit), batch.exact[hit], batch.minhash[hit])

    def _enter(self, batch: Fingerprints, piles: Piles) -> None:
        keys = self._keys(batch)
        rows = self._ids.add(batch.ids)
        self._exact.append(batch.exact)
        self._short.append(batch.minhash)
        piles.add(keys, rows[:, None] * keys.shape[1] + np.arange(keys.shape[1]))

    def survives(self, start: int, count: int) -> np.ndarray:
        """`start` counts the source's own documents."""
        return self._match[self.first + start :][:count] == 0

    def verdicts(self, start: int, count: int) -> pl.DataFrame:
        match, score = (column[self.first + start :][:count] for column in (self._match, self._score))
        frame = pl.DataFrame({"other": self._ids.at(match - 1), "similarity": score, "copy": match > 0})
        is_exact = pl.col("similarity") == _EXACT
        return frame.select(
            duplicate_of=pl.when("copy").then("other"),
            level=pl.when(is_exact).then(pl.lit(EXACT_COPY)).when("copy").then(pl.lit(NEAR_COPY)),
            similarity=pl.col("similarity").clip(upper_bound=1),
        )

"""Passages that documents share. The first document to have one keeps it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.copies import Copies, Earlier
from elmod_assets.curate.dedup.ledger import Ids, Table
from elmod_assets.curate.dedup.piles import Bloom, Piles
from elmod_assets.curate.dedup.segments import Segments, Windows, windows
from elmod_assets.curate.dedup.signatures import read_segments
from elmod_assets.store.shards import Shard

REPEATED_PASSAGE = "repeated_passage"
_DOCUMENT_SHIFT = 24  # a place is a document's number, then a window's number within it


class Passages:
    def __init__(
        self,
        own: Sequence[Shard],
        earlier: Sequence[Earlier],
        copies: Copies,
        min_bytes: int,
        budget: int,
        folder: Path,
    ) -> None:
        self._own, self._copies, self._min_bytes = own, copies, min_bytes
        self._ids = Ids(folder / "owners")
        expected = 2 * sum(int(shard.counts.get("segments", 0)) for shard in own)
        piles, bloom = Piles(folder, expected, budget), Bloom(expected, budget)
        for _, found in self._own_windows() if earlier else ():
            bloom.add(found.keys)
        for other in earlier:
            for ids, segments in read_segments(other.signatures):
                found = windows(segments, min_bytes)
                if (hit := bloom.may_hold(found.keys)).any():
                    hit &= other.survives(ids)[found.docs]
                    docs, inverse = np.unique(found.docs[hit], return_inverse=True)
                    piles.add(found.keys[hit], self._ids.add(ids[docs])[inverse] << _DOCUMENT_SHIFT)
        self._first = self._ids.rows
        starts, total = Table(folder / "starts", np.int64), 0  # of each own document's windows
        for ids, found in self._own_windows():
            rows, own_starts = self._ids.add(ids), np.searchsorted(found.docs, np.arange(len(ids)))
            within = np.arange(len(found.keys)) - own_starts[found.docs]
            piles.add(found.keys, rows[found.docs] << _DOCUMENT_SHIFT | within)
            starts.append(total + own_starts)
            total += len(found.keys)
        self._starts = starts.mapped().ravel()
        self._owners = Table(folder / "windows", np.uint32).mapped(total).ravel()  # a number plus one
        for places, firsts in piles.repeats(to_first=True):
            docs, owners = places >> _DOCUMENT_SHIFT, firsts >> _DOCUMENT_SHIFT
            cut = (docs >= self._first) & (docs != owners)
            within = places[cut] & (1 << _DOCUMENT_SHIFT) - 1
            self._owners[self._starts[docs[cut] - self._first] + within] = owners[cut] + 1

    def _windows(self, segments: Segments, start: int) -> Windows:
        found = windows(segments, self._min_bytes)
        surviving = self._copies.survives(start, len(segments.bounds) - 1)[found.docs]
        return Windows(*(column[surviving] for column in found))

    def _own_windows(self) -> Iterator[tuple[pl.Series, Windows]]:
        start = 0
        for shard in self._own:
            for ids, segments in read_segments(shard):
                yield ids, self._windows(segments, start)
                start += len(ids)

    def cuts(self, segments: Segments, start: int) -> pl.DataFrame:
        """For a batch whose first document is the source's `start`th: a row for each passage to cut."""
        found = self._windows(segments, start)
        owners = self._owners[self._starts[start] :][: len(found.keys)].astype(np.int64)
        hit = owners > 0
        characters, words = (
            np.cumsum(np.append(0, c), dtype=np.int64) for c in (segments.characters, segments.words)
        )
        docs, firsts, ends = found.docs[hit], found.firsts[hit], found.ends[hit]
        # Windows come in order of both their ends, so those that touch follow each other.
        opens = np.append(True, (firsts[1:] > ends[:-1]) | (docs[1:] != docs[:-1]))[: len(docs)]
        docs, firsts, ends = docs[opens], firsts[opens], ends[np.roll(opens, -1)]
        origin = characters[segments.bounds[docs]]
        return pl.DataFrame(
            {
                "doc": docs,
                "start": characters[firsts] - origin,
                "end": characters[ends] - origin,
                "words": words[ends] - words[firsts],
                "owner": self._ids.at(owners[hit][opens] - 1),
            }
        ).with_columns(rule=pl.lit(REPEATED_PASSAGE))

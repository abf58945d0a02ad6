"""Passages that documents share. The first document to have one keeps it."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.members import SHARD_SHIFT, Group, Member, ids_of
from elmod_assets.curate.dedup.piles import Dealt, Pile, Rows, deal, pile_of, rows_in
from elmod_assets.curate.dedup.segments import BLOCK, NOTHING, Segments, windows
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.curate.dedup.signatures import read_segments
from elmod_assets.text.words import Positions

REPEATED_PASSAGE = "repeated_passage"
_HALF = 32  # a window's detail is its first segment, then the one after its last, counted in its document


def _keyed(min_bytes: int, member: Member) -> Iterator[Rows]:
    dropped = member.dropped()
    for ids, segments in read_segments(member.signatures):
        numbers, found = member.numbers(ids), windows(segments, min_bytes)
        origin = segments.bounds[found.docs]
        details = (found.firsts - origin) << _HALF | (found.ends - origin)
        rows = np.stack([found.keys.view(np.int64), numbers[found.docs], details], axis=1)
        yield rows[~np.isin(numbers, dropped)[found.docs]] if len(dropped) else rows


def _to_cut(first_shard: int, links: Rows) -> Rows:
    return links[(links[:, 0] >> SHARD_SHIFT >= first_shard) & (links[:, 0] != links[:, 2])]


def _by_shard(group: Group, pile: Pile, stem: Path) -> list[Dealt]:
    rows = rows_in(pile)
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    return deal([(rows, (rows[:, 0] >> SHARD_SHIFT) - group[0].number)], len(group), len(rows), stem)


def repeated_windows(shuffle: Shuffle, min_bytes: int) -> dict[int, Pile]:
    """By the number of a shard: rows of a document, a window of it, and the document that had it first."""
    linked = partial(_to_cut, shuffle.own[0].number)
    groups = shuffle.links(partial(_keyed, min_bytes), lambda m: 2 * m.count("segments"), True, linked)
    calls = [partial(_by_shard, g, pile, shuffle.folder / f"windows-{g[0].number}") for g, pile in groups]
    return {
        member.number: pile_of(files, place)
        for (group, _), files in zip(groups, shuffle.run(calls), strict=True)
        for place, member in enumerate(group)
    }


def _whole_parts(segments: Segments, docs: Positions, firsts: Positions, ends: Positions) -> pl.DataFrame:
    """Narrows each run of segments to whole sentences and blocks. Of some, nothing is left."""
    places = np.union1d(np.flatnonzero(segments.begins != NOTHING), segments.bounds)
    firsts = places[np.searchsorted(places, firsts)]
    ends = places[np.searchsorted(places, ends, side="right") - 1]
    characters, words = (
        np.cumsum(np.append(0, c), dtype=np.int64) for c in (segments.characters, segments.words)
    )
    # Of the white space on its two sides the wider break stays, so that no two paragraphs run into one.
    begins, gaps = np.append(segments.begins, BLOCK), np.append(segments.gaps, 0)
    keeps_first_gap = (begins[firsts] > begins[ends]) & (ends < segments.bounds[docs + 1])
    origin = characters[segments.bounds[docs]]
    return pl.DataFrame(
        {
            "doc": docs,
            "start": characters[firsts] - origin + np.where(keeps_first_gap, gaps[firsts], 0),
            "end": characters[ends] - origin + np.where(keeps_first_gap, gaps[ends], 0),
            "words": words[ends] - words[firsts],
        }
    )


def cuts(repeated: Rows, numbers: Positions, segments: Segments, owners: Rows) -> pl.DataFrame:
    """For a batch of documents with these numbers: a row for each passage to cut."""
    rows = repeated[slice(*np.searchsorted(repeated[:, 0], [numbers[0], numbers[-1] + 1]))]
    docs = np.searchsorted(numbers, rows[:, 0])
    firsts, ends = (segments.bounds[docs] + half for half in np.divmod(rows[:, 1], 1 << _HALF))
    # Windows come in order of both their ends, so those that touch follow each other.
    opens = np.append(True, (firsts[1:] > ends[:-1]) | (docs[1:] != docs[:-1]))[: len(docs)]
    found = _whole_parts(segments, docs[opens], firsts[opens], ends[np.roll(opens, -1)])
    found = found.with_columns(owner=ids_of(rows[opens, 2], owners), rule=pl.lit(REPEATED_PASSAGE))
    return found.filter(pl.col("words") > 0)

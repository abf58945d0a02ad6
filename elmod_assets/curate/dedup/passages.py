"""Passages that documents share. The first document to have one keeps it, and is its owner."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from elmod_assets.curate.dedup import index, keys
from elmod_assets.curate.dedup.exchange import Exchange, Partition, with_partition
from elmod_assets.curate.dedup.index import Index, Probe
from elmod_assets.curate.dedup.keys import WINDOWS
from elmod_assets.curate.dedup.numbering import (
    REQUESTS,
    Group,
    Lookup,
    NumberedShard,
    by_shard,
    firsts_of,
    grouped,
    place_of,
)
from elmod_assets.curate.dedup.segments import BLOCK, NOTHING, Segments
from elmod_assets.text.words import Positions

REPEATED_PASSAGE = "repeated_passage"
# A document's segments from `first` up to `end`, with the number of their owner, or with its id.
_OWNED = pl.Schema({"doc": pl.Int64(), "first": pl.UInt32(), "end": pl.UInt32(), "owner": pl.Int64()})
_REPEATS = pl.Schema(_OWNED | {"owner": pl.String()})
_IDS = pl.Schema({"doc": pl.Int64(), "doc_id": pl.String()})


def _windows(min_bytes: int, group: Group, copies: list[Partition], partitions: int) -> pl.DataFrame:
    frames = [
        keys.passage_keys(min_bytes, shard, own.read()["doc"].to_numpy())
        for shard, own in zip(group, copies, strict=True)
    ]
    return keys.by_key(frames, partitions)


def _repeated_windows(partition: Partition, probe: Probe, group_firsts: Positions) -> pl.DataFrame:
    """Returns the windows that another document had first."""
    rows = keys.sorted_by_key(partition)
    sorted_keys, docs = rows["key"].to_numpy(), rows["doc"].to_numpy()
    firsts, key_of_row = keys.first_of_each(sorted_keys)
    owners = docs[firsts]
    for places, earlier_docs in probe.matches(sorted_keys[firsts]):
        owners[places] = earlier_docs  # the earliest source comes last
    rows = rows.with_columns(owner=owners[key_of_row]).filter(pl.col("doc") != pl.col("owner"))
    return with_partition(rows, place_of(rows["doc"], group_firsts))


def _merge_windows(partition: Partition) -> pl.DataFrame:
    """Joins windows that touch or overlap into one passage, which has the owner of the first."""
    doc, first, end = pl.col("doc"), pl.col("first"), pl.col("end")
    # A window that begins later never ends earlier, so those that touch follow each other.
    opens_a_passage = doc.ne_missing(doc.shift()) | (first > end.shift())
    passages = (
        partition.read()
        .sort(doc, first, end)
        .group_by(passage=opens_a_passage.cum_sum(), maintain_order=True)
    )
    return passages.agg(pl.first("doc", "first", "owner"), end.last())


def _request_owners(
    task: int, passages: Partition, address: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    return address(passages.read().select(doc=pl.col("owner").unique()).with_columns(reply_to=task))


def _name_owners(passages: Partition, owners: Partition, group: Group) -> pl.DataFrame:
    rows = passages.read().join(owners.read(), left_on="owner", right_on="doc", maintain_order="left")
    return by_shard(rows.with_columns(owner="doc_id"), group)


def no_repeats(exchange: Exchange, own: list[NumberedShard]) -> list[Partition]:
    return exchange.shuffle([], _REPEATS, len(own))


def find_repeats(
    exchange: Exchange,
    min_bytes: int,
    own: list[NumberedShard],
    earlier: list[Index],
    copies: list[Partition],
) -> list[Partition]:
    """Returns for each of the source's shards a sorted table of the passages that its survivors repeat."""
    groups = grouped(own, keys.count_passage_keys, exchange)
    tasks, group_firsts = len(groups), firsts_of(groups)
    probes = index.probes(earlier, index.PASSAGE_KEYS, tasks, exchange)
    lookup = Lookup([[shard] for source in earlier for shard in source] + groups, tasks)

    remaining = iter(copies)
    calls = [
        partial(_windows, min_bytes, group, list(islice(remaining, len(group))), len(probes))
        for group in groups
    ]
    by_key = exchange.shuffle(calls, WINDOWS, len(probes))

    calls = [
        partial(_repeated_windows, rows, probe, group_firsts)
        for rows, probe in zip(by_key, probes, strict=True)
        if not rows.is_empty
    ]
    windows = exchange.shuffle(calls, _OWNED, tasks)
    if all(rows.is_empty for rows in windows):
        return no_repeats(exchange, own)
    passages = exchange.split([partial(_merge_windows, rows) for rows in windows], _OWNED, [1] * tasks)

    address = lookup.address
    calls = [partial(_request_owners, task, passages[task], address) for task in range(tasks)]
    owners = lookup.answer(exchange, exchange.shuffle(calls, REQUESTS, tasks), _IDS)

    calls = [partial(_name_owners, passages[task], owners[task], groups[task]) for task in range(tasks)]
    return exchange.split(calls, _REPEATS, [len(group) for group in groups])


def _whole_parts(segments: Segments, docs: Positions, firsts: Positions, ends: Positions) -> pl.DataFrame:
    """Narrows each run of segments to whole sentences and blocks. Of some, nothing is left."""
    may_cut = np.append(segments.begins != NOTHING, True)
    may_cut[segments.bounds] = True
    may_cut_at = np.flatnonzero(may_cut)
    firsts = may_cut_at[np.searchsorted(may_cut_at, firsts)]
    ends = may_cut_at[np.searchsorted(may_cut_at, ends, side="right") - 1]
    characters_before = np.cumsum(np.append(0, segments.characters), dtype=np.int64)
    words_before = np.cumsum(np.append(0, segments.words), dtype=np.int64)
    # Of the white space on its two sides the wider break stays, so that no two paragraphs run into one.
    begins, gaps = np.append(segments.begins, BLOCK), np.append(segments.gaps, 0)
    keeps_first_gap = (begins[firsts] > begins[ends]) & (ends < segments.bounds[docs + 1])
    origin = characters_before[segments.bounds[docs]]
    return pl.DataFrame(
        {
            "start": characters_before[firsts] - origin + np.where(keeps_first_gap, gaps[firsts], 0),
            "end": characters_before[ends] - origin + np.where(keeps_first_gap, gaps[ends], 0),
            "words": words_before[ends] - words_before[firsts],
        }
    )


def cuts(repeats: pl.DataFrame, segments: Segments, first_doc: int) -> pl.DataFrame:
    """Returns a row for each passage to cut from a batch, whose first document has this number."""
    docs = repeats["doc"].to_numpy() - first_doc
    origins = segments.bounds[docs]
    found = _whole_parts(
        segments, docs, origins + repeats["first"].to_numpy(), origins + repeats["end"].to_numpy()
    )
    found = found.with_columns(repeats["doc"], repeats["owner"], rule=pl.lit(REPEATED_PASSAGE))
    return found.filter(pl.col("words") > 0)

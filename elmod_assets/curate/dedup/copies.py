"""Exact and near copies. Documents are taken in order, and one is dropped if it matches an earlier survivor.

So a text never loses its last copy to a chain of documents that each resemble the next. Only documents that
share a key can match. They are gathered into clusters, and each task decides on whole clusters.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from elmod_assets.curate.dedup import index, keys
from elmod_assets.curate.dedup.clusters import LINKS, cluster
from elmod_assets.curate.dedup.exchange import Exchange, Partition, with_partition
from elmod_assets.curate.dedup.index import Index, Probe
from elmod_assets.curate.dedup.keys import KEYS, MAX_CANDIDATES
from elmod_assets.curate.dedup.minhash import ShortSignatures, document_keys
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
from elmod_assets.curate.dedup.signatures import exact_hashes, minhashes
from elmod_assets.recipe.curation import Dedup
from elmod_assets.text.words import Hashes, Positions

EXACT_COPY, NEAR_COPY = "exact_duplicate", "near_duplicate"
COPIES = pl.Schema(
    {"doc": pl.Int64(), "duplicate_of": pl.String(), "level": pl.String(), "similarity": pl.Float64()}
)
_CANDIDATES = pl.Schema({"doc": pl.Int64()} | index.SCHEMA)
_EXACT = 2.0  # stands in for a similarity, and beats every other
_NONE = -1


def _keys(settings: Dedup, group: Group, partitions: int) -> pl.DataFrame:
    nothing = np.empty(0, np.int64)
    return keys.by_key([keys.copy_keys(settings, shard, nothing) for shard in group], partitions)


def _link(partition: Partition, probe: Probe, tasks: int) -> pl.DataFrame:
    """Links each document to the source's first with the same key, and that one to earlier survivors."""
    rows = keys.sorted_by_key(partition)
    sorted_keys, docs = rows["key"].to_numpy(), rows["doc"].to_numpy()
    firsts, key_of_row = keys.first_of_each(sorted_keys)
    first_docs = docs[firsts]
    is_later = docs != first_docs[key_of_row]
    links = [pl.DataFrame({"doc": docs[is_later], "other": first_docs[key_of_row[is_later]]})]
    matched = np.zeros(len(firsts), np.int32)
    for places, survivors in probe.matches(sorted_keys[firsts]):
        needs_more = matched[places] < MAX_CANDIDATES
        links.append(pl.DataFrame({"doc": first_docs[places[needs_more]], "other": survivors[needs_more]}))
        np.add.at(matched, places, 1)
    distinct = pl.concat(links).unique()
    return with_partition(distinct, distinct["doc"].to_numpy() % tasks)


def _request_candidates(
    task: int,
    tasks: int,
    links: Partition,
    clusters: Partition,
    first_own: int,
    address: Callable[[pl.DataFrame], pl.DataFrame],
) -> pl.DataFrame:
    """Asks that each linked document, and its earlier survivors, be sent to the task of its cluster."""
    to_earlier = links.read().lazy().filter(pl.col("other") < first_own).unique()
    to_earliest = clusters.read().lazy().unique()
    linked = pl.concat([to_earlier.select("doc"), to_earliest.select("doc"), to_earliest.select(doc="other")])
    own = linked.filter(pl.col("doc") % tasks == task).unique().join(to_earliest, "doc", "left")
    own = own.select("doc", reply_to=pl.coalesce("other", "doc") % tasks)
    earlier = to_earlier.join(own, "doc").select(doc="other", reply_to="reply_to").unique()
    return address(pl.concat([own, earlier]).collect())


@njit(cache=True)
def _choose(
    buckets: Positions, exact: Hashes, minhash: ShortSignatures, first_own: int, min_similarity: float
) -> tuple[Positions, NDArray[np.float64]]:
    """Returns for each row the row that it is a copy of, and how alike they are.

    `buckets` numbers each row's keys: first that of its exact hash, then one for each band.
    """
    match, best = np.full(len(buckets), _NONE), np.zeros(len(buckets))
    # The survivors in a bucket form a linked list, from the latest back.
    latest, previous = np.full(buckets.max() + 1, _NONE), np.full(buckets.shape, _NONE)
    for row in range(len(buckets)):
        if row >= first_own:
            for slot, bucket in enumerate(buckets[row]):
                other = latest[bucket]
                for _ in range(MAX_CANDIDATES):
                    if other == _NONE:
                        break
                    if slot == 0:
                        similarity = _EXACT if exact[row, 1] == exact[other, 1] else 0.0
                    else:
                        similarity = np.count_nonzero(minhash[row] == minhash[other]) / minhash.shape[1]
                    if similarity >= min_similarity and similarity > best[row]:
                        match[row], best[row] = other, similarity
                    other = previous[other, slot]
        if match[row] == _NONE:
            for slot, bucket in enumerate(buckets[row]):
                previous[row, slot], latest[bucket] = latest[bucket], row
    return match, best


def _decide(settings: Dedup, partition: Partition, group_firsts: Positions) -> pl.DataFrame:
    candidates = partition.read().sort("doc")
    exact, minhash = exact_hashes(candidates), minhashes(candidates)
    _, buckets = np.unique(document_keys(exact, minhash, settings.bands, settings.rows), return_inverse=True)
    first_own = int(np.searchsorted(candidates["doc"].to_numpy(), group_firsts[0]))
    match, similarity = _choose(buckets, exact, minhash, first_own, settings.min_similarity)
    rows = np.flatnonzero(match != _NONE)
    docs = candidates["doc"][rows]
    return pl.DataFrame(
        {"doc": docs, "duplicate_of": candidates["doc_id"][match[rows]], "similarity": similarity[rows]}
    ).with_columns(
        level=pl.when(pl.col("similarity") == _EXACT).then(pl.lit(EXACT_COPY)).otherwise(pl.lit(NEAR_COPY)),
        similarity=pl.col("similarity").clip(upper_bound=1),
        partition=place_of(docs, group_firsts),
    )


def _by_shard(partition: Partition, group: Group) -> pl.DataFrame:
    return by_shard(partition.read(), group)


def find_copies(
    exchange: Exchange, settings: Dedup, own: list[NumberedShard], earlier: list[Index]
) -> list[Partition]:
    """Returns for each of the source's shards a table of its `COPIES`."""
    groups = grouped(own, partial(keys.count_copy_keys, settings), exchange)
    tasks, first_own = len(groups), own[0].first
    probes = index.probes(earlier, index.COPY_KEYS, tasks, exchange)
    lookup = Lookup([[shard] for source in earlier for shard in source] + groups, tasks)

    calls = [partial(_keys, settings, group, len(probes)) for group in groups]
    by_key = exchange.shuffle(calls, KEYS, len(probes))

    calls = [
        partial(_link, rows, probe, tasks)
        for rows, probe in zip(by_key, probes, strict=True)
        if not rows.is_empty
    ]
    links = exchange.shuffle(calls, LINKS, tasks)
    clusters = cluster(exchange, links, first_own)

    request = partial(_request_candidates, first_own=first_own, address=lookup.address)
    calls = [
        partial(request, task, tasks, links[task], clusters[task])
        for task in range(tasks)
        if not (links[task].is_empty and clusters[task].is_empty)
    ]
    candidates = lookup.answer(exchange, exchange.shuffle(calls, REQUESTS, tasks), _CANDIDATES)

    group_firsts = firsts_of(groups)
    calls = [partial(_decide, settings, rows, group_firsts) for rows in candidates if not rows.is_empty]
    by_group = exchange.shuffle(calls, COPIES, tasks)

    calls = [partial(_by_shard, rows, group) for rows, group in zip(by_group, groups, strict=True)]
    return exchange.split(calls, COPIES, [len(group) for group in groups])

"""The keys under which documents meet: those of copies, and those of passages.

Keys are hashes, so equal ranges of them make partitions of equal size.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.minhash import document_keys
from elmod_assets.curate.dedup.numbering import NumberedShard
from elmod_assets.curate.dedup.segments import windows
from elmod_assets.curate.dedup.signatures import SEGMENT_COLUMNS, exact_hashes, minhashes, segments_of
from elmod_assets.recipe.curation import Dedup
from elmod_assets.text.words import Positions

# Thousands of pages from one template can share a band without being copies. Comparing each with all the
# others would be quadratic, so a document is compared with only so many of the latest under each key.
MAX_CANDIDATES = 64
KEYS = pl.Schema({"key": pl.UInt64(), "doc": pl.Int64()})
# A window is its document's segments from `first` up to `end`.
WINDOWS = pl.Schema(KEYS | {"first": pl.UInt32(), "end": pl.UInt32()})


def count_copy_keys(settings: Dedup, shard: NumberedShard) -> int:
    return (settings.bands + 1) * shard.count("documents")


def count_passage_keys(shard: NumberedShard) -> int:
    """An upper bound: at most one window begins at each segment, and one ends there."""
    return 2 * shard.count("segments")


def copy_keys(settings: Dedup, shard: NumberedShard, left_out: Positions) -> pl.DataFrame:
    """Returns a row for the exact hash and for each band of each document."""
    frames = [pl.DataFrame(schema=KEYS)]
    for batch in shard.batches("exact", "minhash"):
        keys = document_keys(exact_hashes(batch), minhashes(batch), settings.bands, settings.rows)
        docs = batch["doc"].to_numpy()
        stays = ~np.isin(docs, left_out)
        frames.append(pl.DataFrame({"key": keys[stays].ravel(), "doc": docs[stays].repeat(keys.shape[1])}))
    return pl.concat(frames)


def passage_keys(min_bytes: int, shard: NumberedShard, left_out: Positions) -> pl.DataFrame:
    """Returns a row for each window of each document."""
    frames = [pl.DataFrame(schema=WINDOWS)]
    for batch in shard.batches(*SEGMENT_COLUMNS):
        segments, docs = segments_of(batch), batch["doc"].to_numpy()
        found = windows(segments, min_bytes)
        origins = segments.bounds[found.docs]
        columns = [found.keys, docs[found.docs], found.firsts - origins, found.ends - origins]
        stays = ~np.isin(docs, left_out)
        frames.append(pl.DataFrame(columns, WINDOWS, orient="col").filter(stays[found.docs]))
    return pl.concat(frames)


def by_key(frames: Sequence[pl.DataFrame], partitions: int) -> pl.DataFrame:
    """Joins the frames, and gives each row the partition of its key."""
    rows = pl.concat(frames)
    return rows.with_columns(partition=((rows["key"].to_numpy() >> 32) * partitions) >> 32)


def overlapping(partition: int, partitions: int, other_partitions: int) -> slice:
    """Returns the partitions of another partitioning that can hold keys of this one."""
    lowest = -(-(partition << 32) // partitions)  # the upper half of a key, rounded up
    highest = -(-((partition + 1) << 32) // partitions) - 1
    return slice((lowest * other_partitions) >> 32, ((highest * other_partitions) >> 32) + 1)


def sorted_by_key(rows: pl.DataFrame) -> pl.DataFrame:
    """Rows come in the order of their documents, and those with one key stay in it."""
    return rows.sort("key", maintain_order=True)

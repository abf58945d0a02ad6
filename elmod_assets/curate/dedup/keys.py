"""The keys under which documents meet: those of copies, and those of passages.

Keys are hashes, so equal ranges of them make partitions of equal size.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.exchange import Partition, with_partition
from elmod_assets.curate.dedup.minhash import document_keys
from elmod_assets.curate.dedup.numbering import NumberedShard
from elmod_assets.curate.dedup.segments import windows
from elmod_assets.curate.dedup.signatures import SEGMENT_COLUMNS, exact_hashes, minhashes, segments_of
from elmod_assets.recipe.curation import Dedup
from elmod_assets.text.words import Hashes, Positions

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
        stays = np.isin(docs, left_out, invert=True)
        frames.append(pl.DataFrame({"key": keys[stays].ravel(), "doc": docs[stays].repeat(keys.shape[1])}))
    return pl.concat(frames)


def passage_keys(min_bytes: int, shard: NumberedShard, left_out: Positions) -> pl.DataFrame:
    """Returns a row for each window of each document."""
    frames = [pl.DataFrame(schema=WINDOWS)]
    for batch in shard.batches(*SEGMENT_COLUMNS):
        segments, docs = segments_of(batch), batch["doc"].to_numpy()
        found = windows(segments, min_bytes)
        origins = segments.bounds[found.docs]
        columns = {
            "key": found.keys,
            "doc": docs[found.docs],
            "first": (found.firsts - origins).astype(np.uint32),
            "end": (found.ends - origins).astype(np.uint32),
        }
        stays = np.isin(docs, left_out, invert=True)[found.docs]
        frames.append(pl.DataFrame({name: values[stays] for name, values in columns.items()}))
    return pl.concat(frames)


def by_key(frames: Sequence[pl.DataFrame], partitions: int) -> pl.DataFrame:
    """Joins the frames, and gives each row the partition of its key."""
    rows = pl.concat(frames)
    return with_partition(rows, ((rows["key"].to_numpy() >> 32) * partitions) >> 32)


def overlapping(partition: int, partitions: int, other_partitions: int) -> slice:
    """Returns the partitions of another partitioning that can hold keys of this one."""
    lowest = -(-(partition << 32) // partitions)  # the upper half of a key, rounded up
    highest = -(-((partition + 1) << 32) // partitions) - 1
    return slice((lowest * other_partitions) >> 32, ((highest * other_partitions) >> 32) + 1)


def sorted_by_key(partition: Partition) -> pl.DataFrame:
    """Reads the rows. They come in the order of their documents, and those with one key stay in it."""
    return partition.read().sort("key", maintain_order=True)


def first_of_each(keys: Hashes) -> tuple[Positions, Positions]:
    """Returns the first row of each of the sorted keys, and for each row which of the keys it has."""
    is_first = np.append(True, keys[1:] != keys[:-1])
    return np.flatnonzero(is_first), is_first.cumsum() - 1

"""The stage that makes the copies of a document quick to find."""

import polars as pl

from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.store.index import Index, hashed
from elmod_assets.store.shard import Shard


def _entries(shard: Shard) -> pl.DataFrame:
    return hashed(shard.read("duplicate_of").with_row_index().drop_nulls().iter_rows())


# By the listing, since the digest of deduplication does not say whose copy a dropped document is.
COPIES = Index("copy_index", 1, DEDUPLICATED, _entries, "in:deduplicate", lambda indexed: indexed.shard_list)
COPY_INDEX = COPIES.stage

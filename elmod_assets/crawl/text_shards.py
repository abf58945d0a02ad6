"""The shards of extracted text: their columns, and which pieces of the input they hold."""

from collections.abc import Callable, Collection
from pathlib import Path

import polars as pl

from elmod_assets.store.files import each, entries
from elmod_assets.store.funnel import VERDICT, tally
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, write_shard
from elmod_assets.store.shard import Shard, finished

STEPS = ("extract", "language")
SCHEMA = pl.Schema(
    VERDICT
    | {
        "url": pl.String(),
        "date": pl.String(),
        "offset": pl.UInt64(),
        "source_id": pl.String(),
        "truncated": pl.Boolean(),
        "opt_out": pl.String(),
        "text": pl.String(),  # null for a page that is dropped here, and empty once it is taken down
        "metadata": pl.String(),  # null without a text; the shards of earlier extractors lack the column
    }
)
# Later stages hold one batch in memory at a time.
BATCH_BYTES, BATCH_ROWS = 8 << 20, 50_000
ROW_WEIGHT = 20  # what a row counts for beside its text, in bytes


def hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    """Returns the columns that later stages read, and that the shard's digest therefore covers."""
    return batch.select("doc_id", "url", "reason", "opt_out", "text", "metadata")


def stored_bytes(batch: pl.DataFrame) -> pl.Series:
    """Returns the bytes of each row's text and metadata."""
    return batch.select(pl.sum_horizontal(pl.col("text", "metadata").str.len_bytes())).to_series()


def add_rows(out: ShardWriter, batch: pl.DataFrame) -> None:
    out.counts["records"] += batch.height
    tally(out.counts, batch, STEPS)
    out.write(batch)


def write_text_shard(work: Callable[[ShardWriter], None], stem: Path) -> Shard:
    return write_shard(work, stem, SCHEMA, hands_on)


def finished_in(folder: Path) -> list[Shard]:
    """Returns the folder's whole shards, of any recipe, and whether or not their run came to its end."""
    stems = [folder / name.removesuffix(".json") for name in entries(folder) if name.endswith(".json")]
    return list(filter(None, each(lambda stem: finished("", stem), stems, folder)))


def places_of(extracted: Manifest, keys: Collection[str]) -> list[int]:
    """Returns the positions of the shards that have these keys' documents, the same in every later stage."""
    return sorted({place for place, _ in extracted.pieces(keys)})


def name_of(file: str, stretch: int) -> str:
    return f"{file}#{stretch}" if stretch else file

"""Rewriting one stored file without the text that a takedown covers."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from elmod_assets.crawl.takedowns import TAKEDOWN
from elmod_assets.instruct import data as conversations
from elmod_assets.model.stream import TOKEN_TYPES
from elmod_assets.store.files import content_name, opened, publishing, write_text
from elmod_assets.store.funnel import decision
from elmod_assets.store.manifest import TOMBSTONE
from elmod_assets.store.shard import PARQUET, Shard, update_receipt

_NO_TEXT = pl.when(pl.col("text").is_not_null()).then(pl.lit(""))


def _rewrite(path: Path, rows: pl.Series, **values: pl.Expr) -> None:
    """Gives these rows new values in those columns that the file has. Its batches stay as they are."""
    with (
        opened(path) as stream,
        pq.ParquetFile(stream) as file,
        publishing(path) as new,
        pq.ParquetWriter(new, file.schema_arrow, **PARQUET) as writer,
    ):
        done = 0
        for group in range(file.num_row_groups):
            batch = pl.DataFrame(file.read_row_group(group))
            own = rows.slice(done, batch.height)
            changed = {
                name: pl.when(own).then(value).otherwise(name)
                for name, value in values.items()
                if name in batch.columns
            }
            writer.write_table(batch.with_columns(**changed).to_arrow().cast(file.schema_arrow))
            done += batch.height


def _with_text(shard: Shard, rows: pl.Series) -> bool:
    return rows.any() and (rows & pl.concat(batch["text"] != "" for batch in shard.batches("text"))).any()


def blank_texts(shard: Shard, rows: pl.Series) -> None:
    if _with_text(shard, rows):
        _rewrite(shard.path, rows, text=_NO_TEXT, metadata=pl.lit(None))
    if rows.any():
        update_receipt(shard)


def blank_labels(labels: Shard, rows: pl.Series) -> None:
    if _with_text(labels, rows):
        _rewrite(labels.path, rows, text=_NO_TEXT)
    if rows.any():
        write_text(labels.side(TOMBSTONE), content_name(labels.path))


def blank_conversations(shard: Shard, ids: set[str]) -> None:
    if (rows := shard.read("doc_id")["doc_id"].is_in(ids)).any():
        step = conversations.STEPS[0]
        verdict = {"stage": pl.lit(step), "reason": pl.lit(TAKEDOWN)}
        _rewrite(
            shard.path,
            rows,
            messages=pl.lit(None),
            decisions=pl.concat_list(decision(step, TAKEDOWN)),
            **verdict,
        )
        update_receipt(shard)


def pad_tokens(shard: Shard, ids: list[str]) -> None:
    """Padding of equal length, so that every position in every mix still means what it did."""
    rows = shard.read("root_id", "start", "tokens", "pad_id").filter(pl.col("root_id").is_in(ids))
    for suffix, kind in TOKEN_TYPES.items():
        if rows.height and (path := shard.side(suffix)).exists():
            tokens = np.frombuffer(bytearray(stored := path.read_bytes()), kind)
            for _, start, count, pad_id in rows.iter_rows():
                tokens[start : start + count] = pad_id
            if tokens.tobytes() != stored:
                with publishing(path) as file:
                    file.write(tokens.data)
            update_receipt(shard)

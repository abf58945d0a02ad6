"""Removing taken-down text from every stored file.

Each step can be repeated, so an interruption is harmless.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.takedowns import Takedowns
from elmod_assets.llm.cache import ReplyCache
from elmod_assets.llm.client import cache_path
from elmod_assets.quality.labels import LABELS
from elmod_assets.store.files import opened, publishing, remove, subfolders
from elmod_assets.store.home import Home
from elmod_assets.store.runs import ADMISSION, live_runs
from elmod_assets.store.shard import PARQUET, Shard, entomb, stored_shards
from elmod_assets.store.stage import Stage
from elmod_assets.tokens.sources import DERIVED
from elmod_assets.tokens.tokenize import TOKENIZED, TOKENS

LOCK = "takedowns"


def every_shard(home: Home, *stages: Stage) -> Iterator[tuple[str, Shard]]:
    """With its source. Those of other recipes and of removed crawls are among them."""
    for stage in stages:
        for source in subfolders(home.folder(stage.name)):
            yield from ((source, shard) for shard in stored_shards(home.folder(stage.name, source)))


def covered(takedowns: Takedowns, shard: Shard) -> pl.DataFrame:
    """Those documents of a shard of extracted text that it still holds text of, or once did."""
    found = [pl.DataFrame(schema={"doc_id": pl.String, "url": pl.String})]
    for batch in shard.batches("doc_id", "url", "reason", *["text"] * bool(takedowns.texts)):
        batch = batch.filter(pl.col("reason").is_null())
        found.append(
            batch.filter(takedowns.cover(batch["url"], batch[batch.columns[-1]])).select("doc_id", "url")
        )
    return pl.concat(found)


def _blank(path: Path, rows: pl.Series) -> None:
    """Empties the text of these rows, and keeps the file's batches as they are."""
    if not rows.any():
        return
    with (
        opened(path) as stream,
        pq.ParquetFile(stream) as file,
        publishing(path) as temporary,
        pq.ParquetWriter(temporary, file.schema_arrow, **PARQUET) as writer,
    ):
        done = 0
        for group in range(file.num_row_groups):
            table = file.read_row_group(group)
            texts, place = pl.Series(table["text"]), table.schema.get_field_index("text")
            texts = texts.set(rows.slice(done, len(texts)) & texts.is_not_null(), "")
            writer.write_table(table.set_column(place, "text", texts.to_arrow().cast(table["text"].type)))
            done += len(texts)


def _pad(shard: Shard, ids: list[str]) -> None:
    """Padding of equal length, so that every position in every mix still means what it did."""
    rows = shard.read("root_id", "start", "tokens", "pad_id").filter(pl.col("root_id").is_in(ids))
    if rows.height and shard.side(TOKENS).exists():
        tokens = np.frombuffer(bytearray(shard.side(TOKENS).read_bytes()), "<u2")
        for _, start, count, pad_id in rows.iter_rows():
            tokens[start : start + count] = pad_id
        with publishing(shard.side(TOKENS)) as temporary:
            temporary.write_bytes(tokens.data)
        entomb(shard)


def _scrub(home: Home, takedowns: Takedowns) -> None:
    texts = list(every_shard(home, EXTRACTED))
    for source, shard in texts:
        if found := covered(takedowns, shard)["doc_id"].to_list():
            known = takedowns.blanked.setdefault(source, {})
            known[shard.digest] = sorted({*known.get(shard.digest, ()), *found})
    takedowns.write(home)  # first, since a blank text no longer shows by its hash what it was
    ids = sorted(
        {doc_id for source in takedowns.blanked.values() for own in source.values() for doc_id in own}
    )
    for source, shard in texts:
        if own := takedowns.blanked.get(source, {}).get(shard.digest):
            _blank(shard.path, shard.read("doc_id")["doc_id"].is_in(own))
            entomb(shard)
    for _, shard in every_shard(home, *DERIVED):
        if (rows := shard.read("parent_id")["parent_id"].is_in(ids)).any():
            _blank(shard.path, rows)
            entomb(shard)
    for _, shard in every_shard(home, *TOKENIZED.values()):
        _pad(shard, ids)
    for shard in stored_shards(home.folder(LABELS.name)):
        labels, path = shard.read(), shard.path
        _blank(
            path,
            takedowns.cover(labels["url"], labels["text"]) | labels["doc_id"].is_in(ids).fill_null(False),
        )
    if cache_path(home).exists():
        cache = ReplyCache(cache_path(home))
        cache.forget(ids)
        cache.close()


def finish_takedowns(home: Home, own_run: str | None = None) -> bool:
    """Whether all are finished now.

    A run that is still at work may yet write the text, and scrubs at its end.
    """
    if Takedowns.read(home).finished:
        return True
    with home.lock(LOCK), home.lock(ADMISSION):
        takedowns = Takedowns.read(home)
        alone = not set(live_runs(home)) - {own_run}
        _scrub(home, takedowns)
        if alone:
            for leftover in (home.path / "store").rglob(".*.tmp*"):  # of a killed run
                leftover.unlink()
            remove(home.scratch(LABELS.name))
            takedowns.finished = True
            takedowns.write(home)
    return alone

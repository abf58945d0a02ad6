"""The stage that makes a URL quick to find: sorted hashes, each with its shard and row."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
import polars as pl
import xxhash

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import key_of
from elmod_assets.crawl.text_shards import places_of
from elmod_assets.crawl.urls import canonical, spellings
from elmod_assets.store.files import local
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, Task, runs_of
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Output, Stage

_ROWS_PER_INDEX = 15_000_000  # which a worker can sort in memory
_MOST_SHARDS = 512  # in one index
_SCHEMA = pl.Schema({"doc_id": pl.String})  # only each shard's first id; the side files hold the rest
_HASHES, _PLACES = ".hashes", ".places"
_PLACE = np.dtype([("shard", "<u2"), ("row", "<u4")])


def _hash(spelling: str) -> int:
    return xxhash.xxh32_intdigest(spelling.encode())


def _index(shards: list[Shard], out: ShardWriter) -> None:
    hashes, places = [np.empty(0, "<u4")], [np.empty(0, _PLACE)]
    for shard in shards:
        if (frame := shard.read("doc_id", "url")).height:
            out.write(frame.head(1))
            frame = frame.with_row_index("row").drop_nulls("url")
            hashes.append(np.fromiter(map(_hash, map(canonical, frame["url"].to_list())), "<u4"))
            places.append(
                frame.select(pl.lit(len(places) - 1), "row").to_numpy(structured=True).astype(_PLACE)
            )
    order = np.argsort(joined := np.concatenate(hashes), kind="stable")
    out.side(_HASHES).write(joined[order].tobytes())
    out.side(_PLACES).write(np.concatenate(places)[order].tobytes())
    out.counts["urls"] = len(order)


def candidates(index: Manifest, extracted: Manifest, url: str) -> Iterator[str]:
    """Ids of the documents with this URL, and now and then of one with the same short hash."""
    for shard, spelling in product(index.shards(), spellings(url)):
        if shard.counts["urls"]:
            hashes, wanted = np.memmap(local(shard.side(_HASHES)), "<u4", "r"), np.uint32(_hash(spelling))
            first, end = (np.searchsorted(hashes, wanted, side) for side in ("left", "right"))
            first_ids = shard.read()["doc_id"].to_list() if end > first else []
            for number, row in np.memmap(local(shard.side(_PLACES)), _PLACE, "r")[first:end].tolist():
                (text,) = extracted.shards(places_of(extracted, {key_of(first_ids[number])}))
                yield text.read("doc_id")["doc_id"][row]


def _build(job: Job) -> Output:
    shards = job.input(EXTRACTED).shards()
    least = _ROWS_PER_INDEX / _MOST_SHARDS
    groups = runs_of(shards, lambda shard: max(least, shard.counts.get("records", 0)), _ROWS_PER_INDEX)
    tasks = [
        Task(group[0].name, [shard.digest for shard in group], partial(_index, group)) for group in groups
    ]
    return Output(job.map(tasks).shards)


URL_INDEX = Stage(
    "url_index", 1, lambda *_: None, _build, per_source=True, needs=(EXTRACTED,), schema=_SCHEMA
)

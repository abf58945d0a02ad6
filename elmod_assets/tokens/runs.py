"""Dividing a source's tokenized documents into runs, so that the mix can be planned from counts.

A worker sorts the documents of some shards into a table, by their weight and their score. A run is a range
of that table's rows, with documents that the mix treats alike. A summary holds the counts of a source's runs.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.curate.parts import draws
from elmod_assets.model.stream import TABLE_ROW
from elmod_assets.recipe.learning import Mix
from elmod_assets.recipe.settings import GERMAN
from elmod_assets.store.files import each, fingerprint, read_json
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.job import Job
from elmod_assets.store.keys import key_table
from elmod_assets.store.mapping import ShardWriter, Task, runs_of, write_shard
from elmod_assets.store.shard import Shard, finished
from elmod_assets.tokens.copies import Copies, copies_in_table
from elmod_assets.tokens.feeds import Feed
from elmod_assets.tokens.weights import cluster_weight, subject_weight

_VERSION = 1
# Beside a table's ids: its rows for the stream, and its runs. Beside a summary: its tables, and their keys.
ROWS, _RUNS, _TABLES, KEYS = ".rows", ".runs", ".tables", ".keys"
_TABLE_DOCUMENTS, _TABLE_SHARDS = 250_000, 2000  # at most
_LONGEST_RUN = 2048  # documents; the trainer reads a run's rows for each sequence
_FEWEST_RUNS = 1024  # for each weight in a source. In a smaller source, each document is a run.
_IDS_AT_ONCE = 16_384
_IDS = pl.Schema({"doc_id": pl.String})
_GROUP = ("held_out", "subject_weight", "cluster_weight")
RUN = pl.Schema(
    {
        "table": pl.Int32,
        "first_row": pl.Int32,
        "rows": pl.Int32,
        "tokens": pl.Int64,
        "fwe_de": pl.Float64,  # the mean over its tokens
        "draw": pl.Float64,  # of its first document; held-out runs are ordered by it
        "held_out": pl.Boolean,
        "subject_weight": pl.Float64,
        "cluster_weight": pl.Float64,
    }
)
# Which documents are held out must not depend on the seed, or experiments could not be compared.
VALIDATION_SEED = 0x56414C


class _Beside(NamedTuple):
    tokens: Shard
    exclusions: Shard
    topics: Shard | None = None


@dataclass(frozen=True)
class Summary:
    feed: Feed
    shard: Shard
    tables: list[Shard]

    def runs(self) -> pl.DataFrame:
        return self.shard.read()


@dataclass(frozen=True)
class _Rules:
    """What decides a table beside its shards."""

    mix: Mix
    is_german: bool
    also_held_out: list[str]
    share_of_source: float = 1
    table_name: str = ""
    copy_files: tuple[Path, ...] = ()


def _allowed(beside: _Beside, number: int, with_topics: bool) -> pl.DataFrame:
    passed = beside.exclusions.read("doc_id", "reason").filter(PASSED)["doc_id"]
    frame = beside.tokens.read("doc_id", "root_id", "start", "tokens", "fwe_de")
    frame = frame.filter(pl.col("root_id").is_in(passed.implode())).with_columns(shard=number)
    if with_topics and beside.topics:
        return frame.join(beside.topics.read("doc_id", "topic"), "doc_id", "left")
    return frame


def _weighted(documents: pl.DataFrame, rules: _Rules) -> pl.DataFrame:
    if not rules.is_german:
        return documents.with_columns(fwe_de=None, subject_weight=1.0, cluster_weight=1.0)
    copies = copies_in_table(rules.copy_files, rules.table_name)
    return documents.join(copies, "doc_id", "left").with_columns(
        subject_weight=subject_weight(rules.mix),
        cluster_weight=cluster_weight(pl.col("copies").fill_null(0) + 1, rules.mix),
    )


def _sorted_documents(shards: list[_Beside], rules: _Rules) -> pl.DataFrame:
    with_topics = bool(rules.mix.topic_weights)
    documents = pl.concat(_allowed(beside, number, with_topics) for number, beside in enumerate(shards))
    # By the id that a document descends from, so that its rewrites are held out with it.
    roots = documents["root_id"]
    held_out = (draws(roots, VALIDATION_SEED) < rules.mix.validation_share) | roots.is_in(rules.also_held_out)
    documents = documents.drop("root_id").with_columns(held_out=held_out, draw=draws(documents["doc_id"], 0))
    best_first = pl.when(~pl.col("held_out")).then(-pl.col("fwe_de").cast(pl.Float64))
    return _weighted(documents, rules).sort(*_GROUP, best_first, "draw")


def _runs(documents: pl.DataFrame, share_of_source: float) -> pl.DataFrame:
    size = (pl.len() / (_FEWEST_RUNS * share_of_source)).ceil().clip(1, _LONGEST_RUN)
    number = (pl.int_range(pl.len()) // size).over(_GROUP)
    tokens = pl.col("tokens")
    return (
        documents.with_row_index("row")
        .group_by(*_GROUP, number.alias("run"), maintain_order=True)
        .agg(
            tokens.sum(),
            pl.col("draw").first(),
            first_row=pl.col("row").first(),
            rows=pl.len(),
            # Rounded, so that runs with the same scores have the same mean.
            fwe_de=((pl.col("fwe_de").cast(pl.Float64) * tokens).sum() / tokens.sum()).round(9),
        )
    )


def _write_table(shards: list[_Beside], rules: _Rules, out: ShardWriter) -> None:
    documents = _sorted_documents(shards, rules)
    for batch in documents.select("doc_id").iter_slices(_IDS_AT_ONCE):
        out.write(batch)
    files = np.array([bytes.fromhex(beside.tokens.stem.name) for beside in shards], TABLE_ROW["file"])
    rows = np.empty(documents.height, TABLE_ROW)
    rows["file"] = files[documents["shard"].to_numpy()]
    rows["start"], rows["length"] = documents["start"], documents["tokens"]
    out.side(ROWS).write(rows.tobytes())
    _runs(documents, rules.share_of_source).write_ipc(out.side(_RUNS))
    keys = documents["doc_id"].str.head(KEY_LENGTH).unique().sort()
    out.side(KEYS).write(json.dumps(keys.to_list()).encode())


def _tasks(feed: Feed, rules: _Rules) -> Iterator[Task]:
    def documents(beside: _Beside) -> float:
        return max(beside.tokens.counts.get("documents", 0), _TABLE_DOCUMENTS / _TABLE_SHARDS)

    listings = [manifest.shards() for manifest in feed.manifests[: len(_Beside._fields)]]
    shards = [
        beside
        for row in zip(*listings, strict=True)
        if (beside := _Beside(*row)).tokens.counts.get("documents")
    ]
    # A power of two, so that a source can grow and keep its tables.
    size_of_source = 1 << int(sum(beside.tokens.counts["documents"] for beside in shards)).bit_length()
    for number, group in zip(count(), runs_of(shards, documents, _TABLE_DOCUMENTS)):
        share = min(1, 2 * sum(beside.tokens.counts["documents"] for beside in group) / size_of_source)
        own = replace(rules, share_of_source=share, table_name=f"{feed.source}/{number}")
        inputs = [(beside.tokens.stem.name, [s.digest for s in beside if s]) for beside in group]
        yield Task(own.table_name, (inputs, share), partial(_write_table, group, own))


def _write_summary(tables: list[Shard], out: ShardWriter) -> None:
    runs, keys = [pl.DataFrame(schema=RUN)], []
    for number, table in enumerate(tables):
        own = pl.read_ipc(table.side(_RUNS).read_bytes()).with_columns(table=number)
        runs.append(own.select(RUN.names()).cast(RUN))
        keys += [(key, number) for key in read_json(table.side(KEYS))]
    out.write(pl.concat(runs))
    out.side(KEYS).write(key_table(keys))
    out.side(_TABLES).write(json.dumps([table.stem.name for table in tables]).encode())


def _stored(feed: Feed, stem: Path) -> Summary | None:
    if not (shard := finished("", stem)):
        return None
    tables = each(lambda name: finished("", stem.with_name(name)), read_json(shard.side(_TABLES)), stem)
    return Summary(feed, shard, list(filter(None, tables))) if all(tables) else None


def summarize(job: Job, feed: Feed, also_held_out: list[str], copies: Copies | None = None) -> Summary:
    """Returns the source's runs. Its shards are listed and read only if no earlier mix has done that."""
    mix, is_german = job.recipe.mix, feed.name == GERMAN
    settings = [_VERSION, mix.validation_share, also_held_out]
    if is_german:
        settings += [mix.bucket_weights, mix.topic_weights, copies and (copies.digest, mix.cluster_weights)]
    tokens, *others = feed.manifests[: len(_Beside._fields)]
    stem = job.folder / fingerprint(settings, tokens.shard_list, [manifest.digest for manifest in others])
    if stored := _stored(feed, stem):
        return stored
    rules = _Rules(mix, is_german, also_held_out, copy_files=copies.files if copies else ())
    tasks = list(_tasks(feed, rules))
    tables = job.map(tasks, settings, quiet=len(tasks) == 1, schema=_IDS).shards
    shard = write_shard(partial(_write_summary, tables), stem, RUN)
    return Summary(feed, shard, [replace(table, name="") for table in tables])

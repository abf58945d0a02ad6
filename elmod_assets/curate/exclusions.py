"""The last stage of curation: it drops the documents that the screening has found."""

from functools import partial

import polars as pl

from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.screening import SCREENING, STEP, findings, read_findings
from elmod_assets.store.funnel import ADDS_UP, PASSED, VERDICT, adds_up, documents_out, tally
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Output, Stage

STEPS = (STEP,)


def _exclude(last: Shard, found: Shard | None, out: ShardWriter) -> None:
    left = last.read("doc_id", "words", "reason").filter(PASSED).drop("reason")
    verdicts = left.join(read_findings(found).drop("words"), "doc_id", "left", maintain_order="left")
    tally(out.counts, verdicts, STEPS)
    out.write(verdicts.with_columns(pl.col("decisions").fill_null([])))


def _build(job: Job) -> Output:
    before = job.input(DECONTAMINATED)
    pairs = zip(before.shards(), findings(job.input(SCREENING), before.shard_count), strict=True)
    tasks = [
        Task(last.name, (last.digest, found and found.digest), partial(_exclude, last, found))
        for last, found in pairs
    ]
    shards = job.map(tasks).shards
    return Output(shards, checks=[adds_up(shards, STEPS, documents_out(before))])


EXCLUSIONS = Stage(
    "exclusions",
    2,
    lambda *_: None,
    _build,
    per_source=True,
    needs=(SCREENING, DECONTAMINATED),
    schema=pl.Schema(VERDICT),
    steps=STEPS,
    checks=(ADDS_UP,),
)

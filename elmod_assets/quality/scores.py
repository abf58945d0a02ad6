"""The stages that give each document of a crawl a score and a topic."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import polars as pl

from elmod_assets.curate.corpus import MASKED, corpus_parts
from elmod_assets.curate.parts import Part, part_tasks
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import SCORER
from elmod_assets.recipe.learning import Bucket
from elmod_assets.store.build import Job
from elmod_assets.store.files import local
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Output, Stage
from elmod_assets.text.lines import count_words

BUCKETS: tuple[str, ...] = get_args(Bucket)
BUCKET = pl.col("fwe_de").floor().clip(0, 4).cast(pl.Int8).replace_strict(range(5), BUCKETS, default=None)


def _score(scorer: Path, held_out: Path | None, part: Part, out: ShardWriter) -> None:
    known = pl.read_parquet(local(held_out), glob=False) if held_out else None
    for batch in part.batches("url"):
        batch = batch.with_columns(
            load(local(scorer)).predict(batch["text"]), words=count_words(batch["text"])
        )
        if known is not None:
            batch = batch.update(known, on="url")
        steps = batch.group_by((2 * pl.col("fwe_de")).floor() / 2).agg(pl.len(), pl.col("words").sum())
        for step, documents, words in steps.rows():
            out.counts.update({f"scored:{step}": documents, f"scored_words:{step}": words})
        out.write(batch)


def _label(model: Path | None, part: Part, out: ShardWriter) -> None:
    for batch in part.batches():
        batch = batch.with_columns(
            load(local(model)).predict(batch["text"]) if model else pl.lit("other").alias("topic")
        )
        out.counts.update(f"topic:{topic}" for topic in batch["topic"])
        out.write(batch)


def _mapped(
    job: Job, work: Callable[[Part, ShardWriter], None], schema: pl.Schema, settings: object
) -> Output:
    pool = replace(job.builder.pool, wants_gpu=bool(job.recipe.quality.embedding_model))
    tasks = part_tasks(work, corpus_parts(job.catalog, job.source, MASKED))
    return Output(job.map(tasks, schema, settings, pool).shards)


def _build_scores(job: Job) -> Output:
    scorer = job.input(SCORER)
    held_out = (
        scorer.stored("held_out") if job.recipe.quality.out_of_fold and "held_out" in scorer.files else None
    )
    work = partial(_score, scorer.stored("scorer"), held_out)
    schema = pl.Schema({"doc_id": pl.String, "fwe_de": pl.Float64})
    return _mapped(job, work, schema, (scorer.files["scorer"], bool(held_out)))


def _build_topics(job: Job) -> Output:
    scorer = job.input(SCORER)
    work = partial(_label, scorer.stored("topics") if "topics" in scorer.files else None)
    schema = pl.Schema({"doc_id": pl.String, "topic": pl.String})
    return _mapped(job, work, schema, scorer.files.get("topics"))


SCORES = Stage(
    "fwe_de_scores",
    1,
    lambda catalog, _: catalog.recipe.quality.out_of_fold,
    _build_scores,
    per_source=True,
    needs=(*MASKED, SCORER),
)
TOPIC_LABELS = Stage(
    "topic_labels", 1, lambda *_: None, _build_topics, per_source=True, needs=(*MASKED, SCORER)
)
SCORED = (*MASKED, SCORES)

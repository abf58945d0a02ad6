"""The stages that give each document of a crawl a score and a topic."""

from functools import partial
from pathlib import Path
from typing import get_args

import polars as pl

from elmod_assets.curate.corpus import MASKED, corpus_parts
from elmod_assets.curate.lines import count_words
from elmod_assets.curate.parts import Part
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import SCORER
from elmod_assets.recipe.learning import Bucket
from elmod_assets.store.build import Job
from elmod_assets.store.shards import ShardWriter, Task
from elmod_assets.store.stage import Output, Stage

BUCKETS: tuple[str, ...] = get_args(Bucket)
BUCKET = pl.col("fwe_de").floor().clip(0, 4).cast(pl.Int8).replace_strict(range(5), BUCKETS, default=None)


def _score(scorer: Path, held_out: Path | None, part: Part, out: ShardWriter) -> None:
    for batch in part.batches("url"):
        batch = batch.with_columns(load(scorer).predict(batch["text"]), words=count_words(batch["text"]))
        if held_out:
            batch = batch.update(pl.read_parquet(held_out, glob=False), on="url")
        steps = batch.group_by((2 * pl.col("fwe_de")).floor() / 2).agg(pl.len(), pl.col("words").sum())
        for step, documents, words in steps.rows():
            out.counts.update({f"scored:{step}": documents, f"scored_words:{step}": words})
        out.write(batch)


def _label(model: Path | None, part: Part, out: ShardWriter) -> None:
    for batch in part.batches():
        batch = batch.with_columns(
            load(model).predict(batch["text"]) if model else pl.lit("other").alias("topic")
        )
        out.counts.update(f"topic:{topic}" for topic in batch["topic"])
        out.write(batch)


def _build_scores(job: Job) -> Output:
    scorer = job.input(SCORER)
    held_out = (
        scorer.file("held_out") if job.recipe.quality.out_of_fold and "held_out" in scorer.files else None
    )
    work = partial(_score, scorer.file("scorer"), held_out)
    tasks = [Task(p.name, p.digests, partial(work, p)) for p in corpus_parts(job.catalog, job.source, MASKED)]
    schema = pl.Schema({"doc_id": pl.String, "fwe_de": pl.Float64})
    return Output(job.map(tasks, schema, (scorer.files["scorer"], bool(held_out))).shards)


def _build_topics(job: Job) -> Output:
    scorer = job.input(SCORER)
    work = partial(_label, scorer.file("topics") if "topics" in scorer.files else None)
    tasks = [Task(p.name, p.digests, partial(work, p)) for p in corpus_parts(job.catalog, job.source, MASKED)]
    schema = pl.Schema({"doc_id": pl.String, "topic": pl.String})
    return Output(job.map(tasks, schema, scorer.files.get("topics")).shards)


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

"""The stages that give each document in the crawls' language a score and a topic."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import polars as pl

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.own_signals.measures import measure_of
from elmod_assets.curate.parts import Part
from elmod_assets.quality.carrying import Earlier, carrying_tasks, predictions
from elmod_assets.quality.held_out import read_held_out, with_held_out
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import SCORER, ScorerFacts
from elmod_assets.recipe.learning import Bucket
from elmod_assets.store.files import local
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.text.lines import count_words

ON_THE_SCALE = "scores_are_on_the_scale"
TOP_SCORE = 5
BUCKETS: tuple[str, ...] = get_args(Bucket)
BUCKET = pl.col("fwe_de").floor().clip(0, 4).cast(pl.Int8).replace_strict(range(5), BUCKETS, default=None)


def _predict(model: Path | None, texts: pl.Series) -> pl.Series:
    return load(local(model)).predict(texts) if model else pl.Series(["other"] * len(texts))


def _score(
    scorer: Path, held_out: Path | None, judge_words: int, part: Part, earlier: Earlier, out: ShardWriter
) -> None:
    for batch in predictions(partial(_predict, scorer), "fwe_de", part, earlier, out):
        batch = batch.with_columns(words=count_words(batch["text"]))
        if held_out:
            batch = with_held_out(batch, read_held_out(local(held_out)), judge_words)
        _write_scores(batch, out)


def _write_scores(batch: pl.DataFrame, out: ShardWriter) -> None:
    steps = batch.group_by((2 * pl.col("fwe_de")).floor() / 2).agg(pl.len(), pl.col("words").sum())
    for step, documents, words in steps.rows():
        out.counts.update({f"scored:{step}": documents, f"scored_words:{step}": words})
    out.write(batch)


def _take_signal(name: str, part: Part, filtered: Shard, out: ShardWriter) -> None:
    signals = part.left().join(filtered.read("doc_id", "words", name), "doc_id", maintain_order="left")
    scores = signals.with_columns(fwe_de=pl.col(name).fill_null(0).clip(0, TOP_SCORE))
    out.counts["off_the_scale"] = int(scores[name].ne_missing(scores["fwe_de"]).sum())
    _write_scores(scores, out)


def _label(model: Path | None, part: Part, earlier: Earlier, out: ShardWriter) -> None:
    for batch in predictions(partial(_predict, model), "topic", part, earlier, out):
        out.counts.update(f"topic:{topic}" for topic in batch["topic"])
        out.write(batch)


def _mapped(job: Job, work: Callable[[Part, Earlier, ShardWriter], None]) -> Output:
    pool = replace(job.pool, wants_gpu=bool(job.recipe.quality.embedding_model))
    return Output(job.map(carrying_tasks(job, work), job.method, pool).shards)


def _scoring_files(catalog: Catalog) -> tuple[str, str | None]:
    """Returns the stored names of the scorer and, if they are used, of the held-out scores."""
    files = catalog.need(SCORER).files
    return files["scorer"], files.get("held_out") if catalog.recipe.quality.out_of_fold else None


def _signal(catalog: Catalog, source: str) -> object:
    """Returns what the score depends on if it is a signal, and otherwise None."""
    name = catalog.recipe.quality.signal
    signal = catalog.profile(source).filters.signals.get(name or "")
    return (name, measure_of(name, signal).identity) if name and signal else None


def _scores_from_signal(job: Job, name: str) -> Output:
    pairs = zip(corpus_parts(job.catalog, job.source), job.input(FILTERED).shards(), strict=True)
    tasks = [Task(part.name, part.digests, partial(_take_signal, name, part, own)) for part, own in pairs]
    shards = job.map(tasks, job.method).shards
    off = int(total_counts(shards).get("off_the_scale", 0))
    description = (
        f"{off:,} values of {name} are missing or not from 0 to {TOP_SCORE}, and are moved onto that scale."
    )
    return Output(shards, checks=[Check(name=ON_THE_SCALE, passed=not off, description=description)])


def _build_scores(job: Job) -> Output:
    if name := job.recipe.quality.signal:
        return _scores_from_signal(job, name)
    scorer, (_, held_out) = job.input(SCORER), _scoring_files(job.catalog)
    known = scorer.stored("held_out") if held_out else None
    return _mapped(job, partial(_score, scorer.stored("scorer"), known, ScorerFacts.of(scorer).judge_words))


def _build_topics(job: Job) -> Output:
    scorer = job.input(SCORER)
    return _mapped(job, partial(_label, scorer.stored("topics") if "topics" in scorer.files else None))


SCORES = Stage(
    "fwe_de_scores",
    1,
    lambda catalog, source: _signal(catalog, source) or catalog.recipe.quality.out_of_fold,
    _build_scores,
    per_source=True,
    needs=(*FINAL, SCORER),
    schema=pl.Schema({"doc_id": pl.String, "fwe_de": pl.Float64}),
    method=lambda catalog, source: _signal(catalog, source) or _scoring_files(catalog),
    checks=(ON_THE_SCALE,),
)
TOPIC_LABELS = Stage(
    "topic_labels",
    1,
    lambda *_: None,
    _build_topics,
    per_source=True,
    needs=(*FINAL, SCORER),
    schema=pl.Schema({"doc_id": pl.String, "topic": pl.String}),
    method=lambda catalog, _: catalog.need(SCORER).files.get("topics"),
)
SCORED = (*FINAL, SCORES)

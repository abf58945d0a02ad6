"""The stage that stores the recipe's own signals. Each has its own shards, so it goes out of date alone."""

from dataclasses import replace
from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.own_signals.classifiers import Classifier
from elmod_assets.curate.own_signals.measures import Measure, measure_of
from elmod_assets.curate.parts import shard_tasks
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Facts, Output, Stage


class SignalFacts(Facts):
    names: list[str]  # in the order of their shards
    without_values: list[str]


def measures_of(catalog: Catalog, source: str) -> dict[str, Measure]:
    signals = catalog.profile(source).filters.signals
    return {name: measure_of(name, signal) for name, signal in signals.items()}


def _measure(measure: Measure, shard: Shard, out: ShardWriter) -> None:
    for batch in shard.batches(*dict.fromkeys(("doc_id", "text", *measure.columns))):
        if (batch := batch.filter(pl.col("text") != "")).height:
            values = measure(batch.select("doc_id", *measure.columns)).fill_nan(None)
            out.counts.update(documents=batch.height, values=values.count())
            out.write(batch.select("doc_id", value=values))


def _build(job: Job) -> Output:
    measures, shards, without_values = measures_of(job.catalog, job.source), [], []
    for name, measure in measures.items():
        pool = replace(job.pool, wants_gpu=isinstance(measure, Classifier) and not measure.is_fasttext)
        tasks = shard_tasks(partial(_measure, measure), job.input(EXTRACTED))
        measured = job.map(tasks, measure.identity, pool).shards
        counts = total_counts(measured)
        if counts.get("documents") and not counts["values"]:
            without_values.append(name)
        shards += measured
    return Output(shards, facts=SignalFacts(names=list(measures), without_values=without_values))


def _settings(catalog: Catalog, source: str) -> list[object]:
    return [(name, measure.identity) for name, measure in measures_of(catalog, source).items()]


# It is no asset: the filter builds it for a source that has such signals.
OWN_SIGNALS = Stage(
    "own_signals",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(EXTRACTED,),
    schema=pl.Schema({"doc_id": pl.String, "value": pl.Float64}),
    facts=SignalFacts,
)


def shards_by_signal(manifest: Manifest) -> dict[str, list[Shard]]:
    names, shards = SignalFacts.of(manifest).names, manifest.shards()
    each = len(shards) // len(names)
    return {name: shards[number * each : (number + 1) * each] for number, name in enumerate(names)}

"""The stage that stores what to mask. Dropped documents get spans too, since people look at them."""

from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.parts import Part, parts_of, shard_tasks
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import NO_SOURCE, Catalog, Output, Stage
from elmod_assets.text.spans import SPANS

SCHEMA = pl.Schema({"doc_id": pl.String(), "masks": SPANS})
NOTHING_LEFT = "no_pii_left"
_SAMPLE = 50  # documents


def masker_of(catalog: Catalog, source: str = NO_SOURCE) -> Masker:
    masking = catalog.recipe.masking
    return Masker.of(catalog.profile(source).language, masking.entities, masking.own)


def _find(masker: Masker, shard: Shard, out: ShardWriter) -> None:
    for batch in shard.batches("doc_id", "text"):
        if (batch := batch.drop_nulls("text")).height:
            masks = masker.spans(batch["text"], batch["doc_id"])
            out.counts.update(f"masked:{span['rule']}" for spans in masks.to_list() for span in spans)
            out.write(batch.with_columns(masks=masks))


def _nothing_left(masker: Masker, parts: list[Part]) -> Check:
    """Returns the check that a sample of final text has nothing more to mask.

    A cut or a placeholder may have brought something to light.
    """
    texts = next(
        (batch["text"].head(_SAMPLE) for part in parts for batch in part.batches()),
        pl.Series(dtype=pl.String),
    )
    left = int(masker.spans(texts).list.len().sum())
    description = f"A second pass over {len(texts)} final documents finds {left} more spans to mask."
    return Check(name=NOTHING_LEFT, passed=not left, description=description)


def _build(job: Job) -> Output:
    masker, extracted = masker_of(job.catalog, job.source), job.input(EXTRACTED)
    tasks = shard_tasks(partial(_find, masker), extracted)
    shards = job.map(tasks, masker.settings).shards
    before = parts_of([extracted, job.input(FILTERED), job.input(DEDUPLICATED)])
    parts = [Part(part.text, (*part.beside, masks)) for part, masks in zip(before, shards, strict=True)]
    return Output(shards, checks=job.run([partial(_nothing_left, masker, parts[:_SAMPLE])]))


ANONYMIZED = Stage(
    "anonymized_shards",
    2,
    lambda catalog, source: masker_of(catalog, source).settings,
    _build,
    per_source=True,
    needs=(EXTRACTED, FILTERED, DEDUPLICATED),
    schema=SCHEMA,
    checks=(NOTHING_LEFT,),
)

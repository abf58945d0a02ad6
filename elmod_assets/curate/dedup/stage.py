"""The stage that picks survivors, and the stage that indexes them for later sources. Neither reads text."""

from functools import partial

import polars as pl

from elmod_assets.curate.dedup import index, verdicts
from elmod_assets.curate.dedup.copies import find_copies
from elmod_assets.curate.dedup.exchange import Exchange
from elmod_assets.curate.dedup.index import Index
from elmod_assets.curate.dedup.numbering import numbered
from elmod_assets.curate.dedup.passages import find_repeats, no_repeats
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.screening import SCREENING, fewest_words, screened_parts
from elmod_assets.store.files import remove
from elmod_assets.store.funnel import ADDS_UP, adds_up, documents_out
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import Task
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import Catalog, Facts, Output, Stage

_STEPS = (verdicts.STEP,)


class DedupFacts(Facts):
    against: list[str]  # the earlier sources


def _ingested_before(catalog: Catalog, source: str) -> list[str]:
    """Returns the sources in the same language that were ingested before this one, built or not."""
    if catalog.recipe.dedup.scope == "crawl":
        return []
    ingested, language = catalog.registry.ingested, catalog.profile(source).language.code
    before = ingested[: ingested.index(source)] if source in ingested else ingested
    in_use = set(catalog.sources)
    return [name for name in before if name in in_use and catalog.profile(name).language.code == language]


def earlier_sources(catalog: Catalog, source: str) -> list[str]:
    """Returns the sources that this one is deduplicated against."""
    return [name for name in _ingested_before(catalog, source) if catalog.find(DEDUPLICATED, name)]


def _settings(catalog: Catalog, source: str) -> object:
    earlier = [catalog.need(DEDUPLICATED, name).digest for name in earlier_sources(catalog, source)]
    profile = catalog.profile(source)
    return profile.dedup.model_dump(exclude={"memory_mb"}), fewest_words(profile), earlier


def _next_to_index(catalog: Catalog, source: str) -> str | None:
    """Waits until no other run is deduplicating an earlier source. Returns the first that lacks its index.

    No source waits for a later one, so two runs never wait for each other.
    """
    for name in _ingested_before(catalog, source):
        with catalog.home.lock(f"{DEDUPLICATED.name}-{name}"):  # the builder holds it while it works
            pass
    catalog.reload()
    lacking = (name for name in earlier_sources(catalog, source) if not catalog.current(DEDUP_INDEX, name))
    return next(lacking, None)


def _prepare(job: Job) -> None:
    """Gives the source its place in the order, and builds the signatures and indexes that it will read."""
    catalog = job.catalog
    catalog.reload()
    job.input(SCREENING)
    with changing_registry(catalog.home) as registry:
        if job.source not in registry.ingested:
            registry.ingested.append(job.source)
    if catalog.current(DEDUPLICATED, job.source) and not job.refresh:
        return
    job.make(SIGNATURES, job.source)
    while earlier := _next_to_index(catalog, job.source):
        job.make(SIGNATURES, earlier)
        job.make(DEDUP_INDEX, earlier)


def _exchange(job: Job) -> Exchange:
    remove(job.shared_scratch)  # what a killed run has left
    return Exchange(job.run, job.shared_scratch, job.recipe.dedup.memory_mb)


def _build(job: Job) -> Output:
    settings, sources = job.profile.dedup, earlier_sources(job.catalog, job.source)
    earlier: list[Index] = []
    first = 0
    for name in sources:
        earlier.append(numbered(job.catalog.need(DEDUP_INDEX, name).shards(), first))
        first = earlier[-1][-1].end
    own, exchange = numbered(job.input(SIGNATURES).shards(), first), _exchange(job)
    copies = find_copies(exchange, settings, own, earlier)
    if settings.min_passage_bytes:
        repeats = find_repeats(exchange, settings.min_passage_bytes, own, earlier, copies)
    else:
        repeats = no_repeats(exchange, own)
    tasks = []
    for part, shard, its_copies, its_repeats in zip(screened_parts(job), own, copies, repeats, strict=True):
        write = partial(verdicts.write_verdicts, job.profile, part, shard, its_copies, its_repeats)
        tasks.append(Task(part.name, (job.fingerprint, part.name), write))
    shards = job.map(tasks).shards
    checks = [adds_up(shards, _STEPS, documents_out(job.input(FILTERED)))]
    return Output(shards, facts=DedupFacts(against=sources), checks=checks)


def _hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.select("doc_id", "reason", "words", "cuts")


DEDUPLICATED = Stage(
    "deduplicated_shards",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(FILTERED, SCREENING),
    schema=verdicts.SCHEMA,
    hands_on=_hands_on,
    steps=_STEPS,
    facts=DedupFacts,
    checks=(ADDS_UP,),
    prepare=_prepare,
)


def _index_settings(catalog: Catalog, source: str) -> object:
    # The recipe's, not the source's: a corpus that keeps its own repeated passages still owns them.
    return catalog.recipe.dedup.model_dump(include={"bands", "rows", "min_passage_bytes"})


def _build_index(job: Job) -> Output:
    signed, decided = job.input(SIGNATURES).shards(), job.input(DEDUPLICATED).shards()
    writers = index.shard_writers(_exchange(job), job.recipe.dedup, signed, decided)
    # The budget decides what each shard holds, so those of a killed run fit only the same budget.
    tasks = [
        Task(str(place), (job.fingerprint, job.recipe.dedup.memory_mb, place), write)
        for place, write in enumerate(writers)
    ]
    return Output(job.map(tasks).shards)


# Built when a later source needs it.
DEDUP_INDEX = Stage(
    "dedup_index",
    1,
    _index_settings,
    _build_index,
    per_source=True,
    needs=(SIGNATURES, DEDUPLICATED),
    schema=index.SCHEMA,
)

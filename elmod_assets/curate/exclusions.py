"""The stage that takes documents out after the fact, without rebuilding anything before it."""

from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import FIRST, LATEST, URL_BLOCKLIST, Blocklist
from elmod_assets.crawl.takedowns import TAKEDOWN
from elmod_assets.crawl.urls import canonical, covering
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.store.build import Job
from elmod_assets.store.funnel import (
    ADDS_UP,
    PASSED,
    VERDICT,
    adds_up,
    decision,
    documents_out,
    tally,
    with_verdict,
)
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage

STAGES = ("exclude",)


def _exclude(
    blocklist: Blocklist | None,
    listed: set[str],
    taken: list[str],
    text: Shard,
    last: Shard,
    out: ShardWriter,
) -> None:
    left = last.read("doc_id", "words", "reason").filter(PASSED)
    frame = left.join(text.read("doc_id", "url"), "doc_id", maintain_order="left")
    urls = frame["url"].to_list()
    blocked = blocklist.categories_of(urls) if blocklist else [None] * len(urls)
    entries = [
        next((e for e in covering(url) if e in listed), None) if url and listed else None for url in urls
    ]
    frame = frame.with_columns(
        blocked=pl.Series(blocked, dtype=pl.String), entry=pl.Series(entries, dtype=pl.String)
    )
    rules = [
        (pl.col(column).is_not_null(), decision(STAGES[0], rule, detail=pl.col(column)))
        for rule, column in (("excluded", "entry"), ("blocked_later", "blocked"))
    ]
    verdicts = with_verdict(frame, [(pl.col("doc_id").is_in(taken), decision(STAGES[0], TAKEDOWN)), *rules])
    tally(out.counts, verdicts, STAGES)
    out.write(verdicts)


def _lists(catalog: Catalog, source: str) -> tuple[str | None, list[str]]:
    editions = catalog.need(URL_BLOCKLIST).files
    refreshed = editions[LATEST] != editions[FIRST] and catalog.profile(source).filters.url.enabled
    return editions[LATEST] if refreshed else None, sorted(map(canonical, catalog.recipe.lists.exclude))


def _settings(catalog: Catalog, source: str) -> object:
    return _lists(catalog, source), catalog.takedowns.blanked.get(source, {})


def _build(job: Job) -> Output:
    latest, listed = lists = _lists(job.catalog, job.source)
    work = partial(_exclude, Blocklist.of(job.input(URL_BLOCKLIST), LATEST) if latest else None, set(listed))
    tasks = []
    for text, last in zip(job.input(EXTRACTED).shards(), job.input(DECONTAMINATED).shards(), strict=True):
        taken = job.catalog.takedowns.blanked.get(job.source, {}).get(text.digest, [])
        tasks.append(Task(text.name, (text.digest, last.digest, taken), partial(work, taken, text, last)))
    shards = job.map(tasks, pl.Schema(VERDICT), lists).shards
    checks = [adds_up(shards, STAGES, documents_out(job.input(DECONTAMINATED)))]
    return Output(shards, facts={"stages": STAGES}, checks=checks)


EXCLUSIONS = Stage(
    "exclusions",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(EXTRACTED, DECONTAMINATED, URL_BLOCKLIST),
    checks=(ADDS_UP,),
)

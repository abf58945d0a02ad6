"""The stage that cuts lines and drops documents. It stores every signal, fired or not."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import PROFANITY_LIST, URL_BLOCKLIST, Blocklist, profanity_of
from elmod_assets.curate.parts import shard_tasks
from elmod_assets.curate.rules import RULES, STAGES, document_rules
from elmod_assets.curate.signals import measure
from elmod_assets.recipe.curation import Filters
from elmod_assets.store.funnel import (
    ADDS_UP,
    PASSED,
    VERDICT,
    adds_up,
    documents_out,
    steps_of,
    tally,
    with_verdict,
)
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, total_counts
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Output, Stage
from elmod_assets.text.spans import SPANS

SCHEMA = pl.Schema(
    {rule.signal: pl.Float64() for rule in RULES}
    | {"blocked": pl.String(), "opt_out": pl.String(), "cuts": SPANS}
    | VERDICT
)
USUAL_YIELD = "usual_yield"
_ENOUGH_TO_COMPARE = 200  # documents


def _filter(
    filters: Filters, blocklist: Blocklist, profanity: Sequence[str], shard: Shard, out: ShardWriter
) -> None:
    # An empty text has been taken down, and the exclusions say so.
    rules = [(fires & (pl.col("text") != ""), outcome) for fires, outcome in document_rules(filters)]
    for batch in shard.batches("doc_id", "url", "opt_out", "text"):
        if not (batch := batch.drop_nulls("text")).height:
            continue
        blocked = pl.Series("blocked", blocklist.categories_of(batch["url"]), pl.String)
        signals = batch.with_columns(blocked, *measure(batch["text"], filters, profanity))
        verdicts = with_verdict(signals, rules)
        tally(out.counts, verdicts, STAGES)
        out.counts.update(
            f"cut:{rule}" for cuts in verdicts["cuts"].to_list() for *_, rule in map(dict.values, cuts)
        )
        out.write(verdicts)


def _hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    """So a threshold that changes no verdict in a shard changes nothing after it."""
    return batch.filter(PASSED).select("doc_id", "words", "cuts")


def _yield(counts: dict[str, float]) -> float | None:
    first, *_, last = steps_of(counts, STAGES)
    return last.documents_out / first.documents_in if first.documents_in >= _ENOUGH_TO_COMPARE else None


def _usual_yield(job: Job, counts: dict[str, float]) -> Check:
    crawls = job.catalog.crawls if job.source in job.catalog.crawls else []
    others = [job.catalog.find(FILTERED, crawl) for crawl in crawls if crawl != job.source]
    yields = sorted(share for other in others if other and (share := _yield(other.counts)) is not None)
    own = _yield(counts)
    if own is None or not yields:
        return Check(name=USUAL_YIELD, passed=True, description="There is too little to compare it with.")
    usual = yields[len(yields) // 2]
    description = f"The filters keep {own:.0%} of {job.source}, and {usual:.0%} of the median other crawl."
    return Check(name=USUAL_YIELD, passed=usual / 1.5 <= own <= usual * 1.5, description=description)


def _build(job: Job) -> Output:
    extracted, filters = job.input(EXTRACTED), job.profile.filters
    blocklist, profanity = job.input(URL_BLOCKLIST), job.input(PROFANITY_LIST)
    work = partial(_filter, filters, Blocklist.of(blocklist), profanity_of(profanity))
    tasks = shard_tasks(work, extracted)
    shards = job.map(tasks, (filters, blocklist.digest, profanity.digest)).shards
    checks = [adds_up(shards, STAGES, documents_out(extracted)), _usual_yield(job, total_counts(shards))]
    return Output(shards, checks=checks)


FILTERED = Stage(
    "filtered_shards",
    2,
    lambda catalog, source: catalog.profile(source).filters,
    _build,
    per_source=True,
    needs=(EXTRACTED, URL_BLOCKLIST, PROFANITY_LIST),
    schema=SCHEMA,
    hands_on=_hands_on,
    steps=STAGES,
    checks=(ADDS_UP, USUAL_YIELD),
)

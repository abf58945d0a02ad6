"""The stage that cuts lines and drops documents. It stores every signal, fired or not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import PROFANITY_LIST, URL_BLOCKLIST, Blocklist, profanity_of
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS, SignalFacts, shards_by_signal
from elmod_assets.curate.rules import (
    OWN,
    RULES,
    STEPS,
    document_rules,
    measuring_settings,
    own_signals,
    stages_of,
)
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
from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Damaged, Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.text.spans import SPANS

SCHEMA = pl.Schema(
    {rule.signal: pl.Float64() for rule in RULES}
    | {"blocked": pl.String(), "opt_out": pl.String(), "cuts": SPANS}
    | VERDICT
)
USUAL_YIELD, HAS_VALUES = "usual_yield", "signals_have_values"
Measured = Callable[[], Iterator[pl.DataFrame]]
_ENOUGH_TO_COMPARE = 200  # documents


def schema_of(filters: Filters) -> pl.Schema:
    """Returns the stage's columns, with one for each of the source's own signals."""
    return pl.Schema(SCHEMA | dict.fromkeys(own_signals(filters), pl.Float64()))


def _measured(
    filters: Filters, blocklist: Blocklist, profanity: Sequence[str], shard: Shard, earlier: Shard | None
) -> Iterator[pl.DataFrame]:
    """Yields the built-in signals of a shard of text: from the `earlier` filtered shard, or measured anew."""
    with suppress(Damaged):
        if earlier:
            yield earlier.read(*SCHEMA).with_columns(has_text=True)
            return
    for batch in shard.batches("doc_id", "url", "opt_out", "text"):
        if (batch := batch.drop_nulls("text")).height:
            blocked = pl.Series("blocked", blocklist.categories_of(batch["url"]), pl.String)
            yield batch.with_columns(
                blocked, *measure(batch["text"], filters, profanity), has_text=pl.col("text") != ""
            )


def _filter(filters: Filters, measured: Measured, own: dict[str, Shard], out: ShardWriter) -> None:
    """Joins the built-in signals with the recipe's `own`, and writes them with each document's verdict."""
    # An empty text has been taken down, and the exclusions say so.
    rules = [(fires & pl.col("has_text"), outcome) for fires, outcome in document_rules(filters)]
    values = [shard.read().rename({"value": name}) for name, shard in own.items()]
    for signals in filter(len, measured()):
        for frame in values:
            signals = signals.join(frame, "doc_id", "left", maintain_order="left")
        verdicts = with_verdict(signals, rules)
        tally(out.counts, verdicts, stages_of(filters))
        cuts = verdicts["cuts"].explode(empty_as_null=False).struct["rule"].drop_nulls()
        out.counts.update({f"cut:{rule}": lines for rule, lines in cuts.value_counts().rows()})
        out.write(verdicts)


def _hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    """Returns what later stages read, so a threshold that changes no verdict changes nothing after it."""
    return batch.filter(PASSED).select("doc_id", "words", "cuts")


def _yield(counts: dict[str, float]) -> float | None:
    """Returns the share of documents that pass, or None if there are too few to tell."""
    first, *_, last = steps_of(counts, (*STEPS, OWN) if f"in:{OWN}" in counts else STEPS)
    return last.documents_out / first.documents_in if first.documents_in >= _ENOUGH_TO_COMPARE else None


def _usual_yield(job: Job, counts: dict[str, float]) -> Check:
    """Returns the check that this crawl's yield is near the median of the others."""
    crawls = job.catalog.crawls if job.source in job.catalog.crawls else []
    others = [job.catalog.find(FILTERED, crawl) for crawl in crawls if crawl != job.source]
    shares = [_yield(other.counts) for other in others if other]
    yields = sorted(share for share in shares if share is not None)
    own = _yield(counts)
    if own is None or not yields:
        return Check(name=USUAL_YIELD, passed=True, description="There is too little to compare it with.")
    usual = yields[len(yields) // 2]
    description = f"The filters keep {own:.0%} of {job.source}, and {usual:.0%} of the median other crawl."
    return Check(name=USUAL_YIELD, passed=usual / 1.5 <= own <= usual * 1.5, description=description)


def _measured_before(job: Job) -> dict[str, Shard]:
    """Returns the filtered shards whose built-in signals still hold, by the digest of their text's shard."""
    found: dict[str, Shard] = {}
    # Format 1 measured otherwise, though its outputs have been given today's addresses.
    alike = [m for m in Manifest.all_in(job.folder) if m.method == job.method and m.format > 1]
    if alike and not job.refresh:
        last = alike[-1]
        with suppress(Damaged):
            if text := job.catalog.input_of(last, EXTRACTED):
                pairs = zip(text.shards(), last.shards(), strict=True)
                found = {text_shard.digest: filtered for text_shard, filtered in pairs}
    blanked = job.catalog.takedowns.blanked.get(job.source, {})
    return {digest: shard for digest, shard in found.items() if digest not in blanked}


def _has_values(job: Job, signals: Manifest | None) -> list[Check]:
    """Returns a failed check if one of the recipe's own signals has no value for any document."""
    empty = SignalFacts.of(signals).without_values if signals else []
    description = f"No document of {job.source} has a value for {', '.join(empty)}, so it drops none."
    return [Check(name=HAS_VALUES, passed=False, description=description)] if empty else []


def _build(job: Job) -> Output:
    extracted, filters = job.input(EXTRACTED), job.profile.filters
    blocklist, profanity = job.input(URL_BLOCKLIST), job.input(PROFANITY_LIST)
    signals = job.make(OWN_SIGNALS, job.source)[0] if filters.signals else None
    by_signal = shards_by_signal(signals) if signals else {}
    earlier = _measured_before(job)
    measured = partial(_measured, filters, Blocklist.of(blocklist), profanity_of(profanity))
    tasks = []
    for place, shard in enumerate(extracted.shards()):
        own = {name: shards[place] for name, shards in by_signal.items()}
        inputs = (shard.digest, [values.digest for values in own.values()]) if own else shard.digest
        work = partial(_filter, filters, partial(measured, shard, earlier.get(shard.digest)), own)
        tasks.append(Task(shard.name, inputs, work))
    settings = filters, blocklist.digest, profanity.digest, *by_signal
    shards = job.map(tasks, settings, schema=schema_of(filters)).shards
    stages = stages_of(filters)
    checks = [adds_up(shards, stages, documents_out(extracted)), _usual_yield(job, total_counts(shards))]
    return Output(shards, checks=checks + _has_values(job, signals), steps=stages)


def _settings(catalog: Catalog, source: str) -> object:
    filters = catalog.profile(source).filters
    return (filters, OWN_SIGNALS.settings(catalog, source)) if filters.signals else filters


def _method(catalog: Catalog, source: str) -> object:
    lists = [catalog.need(stage).digest for stage in (URL_BLOCKLIST, PROFANITY_LIST)]
    return measuring_settings(catalog.profile(source).filters), lists


FILTERED = Stage(
    "filtered_shards",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(EXTRACTED, URL_BLOCKLIST, PROFANITY_LIST),
    schema=SCHEMA,
    hands_on=_hands_on,
    steps=STEPS,
    method=_method,
    checks=(ADDS_UP, USUAL_YIELD, HAS_VALUES),
)

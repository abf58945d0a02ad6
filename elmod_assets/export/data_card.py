"""The stage that describes the training data as a Hugging Face card, from the store alone."""

from collections import Counter
from functools import partial
from itertools import batched
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import URL_BLOCKLIST, BlocklistFacts
from elmod_assets.crawl.robots.stage import RobotsFacts, known_records
from elmod_assets.crawl.snapshot import RAW, RawFacts
from elmod_assets.crawl.urls import host_of
from elmod_assets.curate.benchmarks import BENCHMARKS, BenchmarkFacts
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
from elmod_assets.curate.rules import OWN, rules_of
from elmod_assets.export.cards import origin_of, render
from elmod_assets.quality.scorer import SCORER, ScorerFacts
from elmod_assets.store.funnel import PASSED, documents_out, with_prefix
from elmod_assets.store.job import Job
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import NO_SOURCE, Catalog, Output, Stage
from elmod_assets.synthetic.checks import WriterFacts
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.tokens.sources import DERIVED

_TOP_DOMAINS = 30
_SHARDS_PER_TASK = 1000
_COMMON_CRAWL = "Common Crawl's terms of use; each page keeps its author's rights"


def _origin(catalog: Catalog, source: str) -> tuple[str, str]:
    """Returns where the source is from, and its licence."""
    inputs = catalog.origin(source).inputs
    if not inputs:
        return "Common Crawl", _COMMON_CRAWL
    settings = catalog.recipe.corpora.get(source) or catalog.recipe.crawl
    return origin_of(inputs, settings.licence)


def first_and_last_day(dates: pl.Series) -> list[str]:
    """Returns both as YYYY-MM-DD, or nothing if no date has that form."""
    days = dates.str.extract(r"^(\d{4}-\d\d-\d\d)").drop_nulls().sort()
    return [*days.head(1), *days.tail(1)]


def words_by_domain(documents: pl.DataFrame) -> dict[str, int]:
    return dict(documents.group_by(host_of(pl.col("url"))).agg(pl.sum("words")).drop_nulls().rows())


def top_domains(domains: Counter[str]) -> list[tuple[str, int]]:
    return sorted(domains.items(), key=lambda item: (-item[1], item[0]))[:_TOP_DOMAINS]


def _thresholds(catalog: Catalog, source: str) -> list[tuple[str, float]]:
    """Returns the setting and the value of each rule that is on.

    It leaves out a rule whose signal is not stored, since an earlier release has filtered the source.
    """
    filters = catalog.profile(source).filters
    shards = catalog.need(FILTERED, source).shards()
    if not shards:
        return []
    with shards[0].parquet() as file:
        stored = file.schema_arrow.names
    return [
        (f"{rule.signal} {rule.setting}" if rule.stage == OWN else rule.setting, rule.threshold(filters))
        for rule in rules_of(filters)
        if rule.is_enabled(filters) and rule.signal in stored
    ]


def _domains_and_days(shards: tuple[tuple[Shard, Shard], ...]) -> tuple[Counter[str], list[str]]:
    """Returns the kept documents' words by domain, and the first and last day of each shard."""
    domains: Counter[str] = Counter()
    days = []
    for text, verdicts in shards:
        kept = verdicts.read("doc_id", "reason", "words").filter(PASSED)
        kept = kept.join(text.read("doc_id", "url", "date"), "doc_id")
        domains.update(words_by_domain(kept))
        days += first_and_last_day(kept["date"])
    return domains, days


def _survey_source(job: Job, source: str, domains: Counter[str]) -> dict[str, Any]:
    """Returns what the card says of a source, and adds its words to `domains`."""
    catalog = job.catalog
    pairs = zip(
        catalog.need(EXTRACTED, source).shards(), catalog.need(EXCLUSIONS, source).shards(), strict=True
    )
    tasks = [partial(_domains_and_days, group) for group in batched(pairs, _SHARDS_PER_TASK, strict=False)]
    dates = []
    for words, days in job.run(tasks):
        domains.update(words)
        dates += days
    return describe_source(catalog, source, dates)


def describe_source(catalog: Catalog, source: str, dates: list[str]) -> dict[str, Any]:
    """Returns what a card says of a source."""
    origin, licence = _origin(catalog, source)
    return {
        "name": source,
        "origin": origin,
        "licence": licence,
        "language": catalog.profile(source).language.code or "code",
        "files": RawFacts.of(catalog.need(RAW, source)).files,
        "dates": f"{min(dates)} to {max(dates)}" if dates else "unknown",
        "funnel": funnel_of(catalog, source),
        "thresholds": _thresholds(catalog, source),
        "masked": with_prefix(catalog.need(ANONYMIZED, source).counts, "masked"),
    }


def _facts(job: Job) -> dict[str, Any]:
    catalog = job.catalog
    mix = MixFacts.of(job.input(MIX))
    names = list(dict.fromkeys(source for _, source, _ in mix.made_from))
    domains: Counter[str] = Counter()
    sources = [_survey_source(job, name, domains) for name in names]
    derived = [manifest for stage in DERIVED for name in names if (manifest := catalog.find(stage, name))]
    robots = [RobotsFacts.of(manifest) for manifest in known_records(catalog)]
    return {
        "recipe": job.recipe,
        "robots_files": sum(facts.files for facts in robots),
        "robots_available": sum(facts.available for facts in robots),
        "sources": sources,
        "dropped": sum((Counter(step.dropped) for source in sources for step in source["funnel"]), Counter()),
        "masked": sum((Counter(source["masked"]) for source in sources), Counter()),
        "domains": top_domains(domains),
        "all_domains": len(domains),
        "blocklist": BlocklistFacts.of(catalog.need(URL_BLOCKLIST)).entries,
        "benchmarks": list(BenchmarkFacts.of(catalog.need(BENCHMARKS)).items),
        "scorer": ScorerFacts.of(catalog.need(SCORER)),
        "derived": [
            (manifest.stage, manifest.source, WriterFacts.of(manifest).model, documents_out(manifest))
            for manifest in derived
        ],
        "mix": mix,
    }


def _build(job: Job) -> Output:
    path = job.scratch() / "README.md"
    path.write_text(render("data_card", _facts(job)), encoding="utf-8")
    return Output(files={"card": path})


def _settings(catalog: Catalog, _: str) -> object:
    """Returns what the card says beyond the mix's inputs, such as a threshold that has changed no verdict."""
    recipe = catalog.recipe
    licences = recipe.crawl.licence, [corpus.licence for corpus in recipe.corpora.values()]
    filters = [catalog.profile(source).filters for source in (NO_SOURCE, *sorted(catalog.corpora))]
    return (
        licences,
        filters,
        recipe.dedup.model_dump(exclude={"memory_mb"}),
        catalog.need(MIX).fingerprint,
        *recipe.masking.own,
    )


DATA_CARD = Stage("data_card", 1, _settings, _build, needs=(MIX,))

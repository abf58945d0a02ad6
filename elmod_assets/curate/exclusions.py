"""The last stage of curation: it drops what the screening has found, and what a robots.txt reserves.

Each crawl brings newer robots.txt records. They apply only here, so that no earlier crawl is deduplicated
again.
"""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.robots.index import HOSTS, RULES, RobotsIndex, barred_agents
from elmod_assets.crawl.robots.stage import OWN_ROBOTS, ROBOTS, known_records
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.screening import SCREENING, STEP, findings, read_findings
from elmod_assets.errors import NotBuilt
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
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage

STEPS = (STEP,)
OPT_OUT = "opt_out"
Barred = Callable[[Sequence[str | None]], list[str | None]]  # for each URL, an agent that may not fetch it


def _with_opt_outs(verdicts: pl.DataFrame, text: Shard, barred: Barred) -> pl.DataFrame:
    """Drops the documents that robots.txt reserves, unless the screening has dropped them already."""
    urls = verdicts.join(text.read("doc_id", "url"), "doc_id", "left", maintain_order="left")["url"]
    agent, screened = pl.col("agent"), pl.col("decisions").list.first()
    rules = [
        (screened.is_not_null(), screened),
        (agent.is_not_null(), decision(STEP, OPT_OUT, detail="robots.txt bars " + agent)),
    ]
    return with_verdict(
        verdicts.with_columns(agent=pl.Series(barred(urls.to_list()), dtype=pl.String)), rules
    )


def _exclude(last: Shard, found: Shard | None, text: Shard, barred: Barred | None, out: ShardWriter) -> None:
    """Writes the verdicts on what passed the `last` stage. `found` has the screening's findings."""
    left = last.read("doc_id", "words", "reason").filter(PASSED).drop("reason")
    verdicts = left.join(read_findings(found).drop("words"), "doc_id", "left", maintain_order="left")
    if barred:
        verdicts = _with_opt_outs(verdicts, text, barred)
        out.counts["opted_out_words"] = int(verdicts.filter(reason=OPT_OUT)["words"].cast(pl.Int64).sum())
    tally(out.counts, verdicts, STEPS)
    out.write(verdicts.with_columns(pl.col("decisions").fill_null([])))


def _records(catalog: Catalog, source: str) -> list[Manifest]:
    return known_records(catalog) if catalog.profile(source).filters.url.honour_opt_outs else []


def _settings(catalog: Catalog, source: str) -> object:
    digests = [manifest.digest for manifest in _records(catalog, source)]
    return (catalog.recipe.lists.robots.agents, digests) if digests else None


def _say_cost(job: Job, shards: list[Shard]) -> None:
    """Tells the user how much the opt-outs have dropped."""
    counts = total_counts(shards)
    documents, words = counts.get(f"dropped:{STEP}:{OPT_OUT}", 0), counts.get("opted_out_words", 0)
    if documents:
        of_documents = documents / (documents + counts[f"out:{STEP}"])
        of_words = words / max(1, words + counts[f"words:{STEP}"])
        job.say(
            f"opt-outs in robots.txt cost {of_documents:.1%} of the documents and {of_words:.1%} of the words"
        )


def _build(job: Job) -> Output:
    before, records = job.input(DECONTAMINATED), _records(job.catalog, job.source)
    barred = None
    if records:
        for manifest in records:
            manifest.checked(HOSTS)
            manifest.checked(RULES)
        barred = partial(barred_agents, list(map(RobotsIndex.of, records)), job.recipe.lists.robots.agents)
    screened = findings(job.input(SCREENING), before.shard_count)
    tasks = [
        Task(last.name, (last.digest, found and found.digest), partial(_exclude, last, found, text, barred))
        for last, found, text in zip(before.shards(), screened, job.input(EXTRACTED).shards(), strict=True)
    ]
    shards = job.map(tasks, _settings(job.catalog, job.source)).shards
    _say_cost(job, shards)
    return Output(shards, checks=[adds_up(shards, STEPS, documents_out(before))])


EXCLUSIONS = Stage(
    "exclusions",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(SCREENING, DECONTAMINATED),
    after=(ROBOTS, OWN_ROBOTS),
    schema=pl.Schema(VERDICT),
    steps=STEPS,
    checks=(ADDS_UP,),
)


def awaiting_opt_outs(catalog: Catalog) -> list[str]:
    """Returns the crawls that are curated, but not yet by the newest robots.txt records."""
    try:
        crawls = catalog.crawls if known_records(catalog) else []
    except NotBuilt:
        return []
    curated = (
        crawl for crawl in crawls if catalog.find(DECONTAMINATED, crawl) and catalog.find(ROBOTS, crawl)
    )
    return [crawl for crawl in curated if not catalog.find(EXCLUSIONS, crawl)]

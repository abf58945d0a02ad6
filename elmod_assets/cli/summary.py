"""What `elmod run` and `elmod plan` print."""

from typing import Any

from elmod_assets.cli.terminal import say, show_table, warn
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.locations import local_path
from elmod_assets.crawl.snapshot import RAW, files_of, list_source
from elmod_assets.curate.benchmarks import hub_tasks
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION
from elmod_assets.export.models import EXPORTS
from elmod_assets.graph import NODES
from elmod_assets.recipe.fields import is_url
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import NO_SOURCE, Catalog
from elmod_assets.synthetic.estimate import tokens_to_pay
from elmod_assets.work import Work

_FUNNELS_SHOWN = 5


def all_work(catalog: Catalog, names: set[str]) -> list[Work]:
    nodes = [node for node in NODES.values() if node.name in names]
    return [
        Work(node, crawl) for node in nodes for crawl in (catalog.crawls if node.per_crawl else [NO_SOURCE])
    ]


def manifests_of(catalog: Catalog, names: set[str]) -> list[Manifest]:
    units = (unit for work in all_work(catalog, names) for unit in work.node.units(catalog, work.crawl))
    return list(filter(None, (catalog.find(*unit) for unit in units)))


def failed_checks(catalog: Catalog, names: set[str]) -> list[tuple[str, Check]]:
    return [
        (f"{m.stage} {m.source or ''}".strip(), check)
        for m in manifests_of(catalog, names)
        for check in m.checks
        if not check.passed
    ]


def show_results(catalog: Catalog, names: set[str]) -> None:
    for crawl in catalog.crawls[-_FUNNELS_SHOWN:]:
        rows = [
            {
                "stage": step.stage,
                "in": step.documents_in,
                "out": step.documents_out,
                "words out": step.words_out,
                "dropped": ", ".join(f"{n:,} {reason}" for reason, n in step.dropped.items()),
            }
            for step in funnel_of(catalog, crawl)
        ]
        if rows:
            show_table(rows, f"Funnel of {crawl}")
        if (raw := catalog.find(RAW, crawl)) and raw.facts["ignored"]:
            warn(f"Not read, for their format: {', '.join(raw.facts['ignored'][:5])}")
    measured = [catalog.find(stage) for stage in (EVALUATION, CHAT_EVALUATION) if stage.name in names]
    if results := [row for manifest in measured if manifest for row in manifest.facts["results"]]:
        show_table(results, "Evaluation")
    exports = [(kind, catalog.find(stage)) for kind, stage in EXPORTS.items() if "model_exports" in names]
    if models := [{"format": kind, **row} for kind, m in exports if m for row in m.facts["models"]]:
        show_table(models, "Exports")
    say()
    for where, check in failed_checks(catalog, names):
        say(f"Warning from {where}: {check.description}")


def _files(catalog: Catalog, source: str) -> str:
    raw = catalog.current(RAW, source)
    files = files_of(raw) if raw else list_source(catalog, source)[0].files
    sizes = [file.size for file in files]
    verb = "reads" if all(local_path(file.location) for file in files) else "downloads"
    unknown = "Common Crawl's are about 1 GB each" if not catalog.origin(source).inputs else "size unknown"
    size = unknown if None in sizes else f"{sum(filter(None, sizes)) / 1e6:,.1f} MB"
    return f"{verb} {len(files):,} files of {source} ({size})"


def _cost(catalog: Catalog, work: Work) -> str:
    recipe, name = catalog.recipe, work.node.name
    lists: dict[str, list[str | None]] = {
        "url_blocklist": [recipe.lists.blocklist.source, *recipe.lists.blocklist.own_lists],
        "profanity_list": [*recipe.lists.profanity],
    }
    downloads = lists.get(name, [])
    notes = [f"downloads {location}" for location in downloads if location and is_url(location)]
    if name == "benchmarks" and (tasks := hub_tasks(recipe)):
        notes.append(f"downloads the items of {', '.join(tasks)}")
    units = work.node.units(catalog, work.crawl)
    notes += [
        _files(catalog, source)
        for stage, source in units
        if stage is EXTRACTED and not (catalog.current(RAW, source) and catalog.current(stage, source))
    ]
    if estimate := tokens_to_pay(catalog, name, work.crawl):
        notes.append(estimate)
    return "; ".join(notes)


def plan_rows(catalog: Catalog, names: set[str], todo: list[Work]) -> list[dict[str, Any]]:
    return [
        {
            "asset": work.node.name,
            "crawl": work.crawl or None,
            "action": "build" if work in todo else "reuse",
            "cost": _cost(catalog, work) if work in todo else "",
        }
        for work in all_work(catalog, names)
    ]

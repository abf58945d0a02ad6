"""What `elmod plan` says of each piece of work."""

from typing import Any

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.robots.stage import ROBOTS, file_limit, reads_published
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.curate.benchmarks import hub_tasks
from elmod_assets.lineage.input_sizes import input_size, is_downloaded
from elmod_assets.recipe.fields import is_url
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.estimate import tokens_to_pay
from elmod_assets.work import Work, all_work


def _files(catalog: Catalog, source: str) -> str:
    files, _, size = input_size(catalog, source)
    verb = "downloads" if is_downloaded(catalog, source) else "reads"
    unknown = "size unknown" if catalog.origin(source).inputs else "Common Crawl's are about 1 GB each"
    return f"{verb} {files:,} files of {source} ({unknown if size is None else f'{size / 1e6:,.1f} MB'})"


def _cost(catalog: Catalog, work: Work) -> str:
    recipe, name = catalog.recipe, work.node.name
    lists: dict[str, list[str | None]] = {
        "url_blocklist": [
            recipe.lists.blocklist.source,
            *recipe.lists.blocklist.own_lists,
            *recipe.lists.robots.files,
        ],
        "profanity_list": [*recipe.lists.profanity],
    }
    downloads = lists.get(name, [])
    notes = [f"downloads {location}" for location in downloads if location and is_url(location)]
    if name == "benchmarks" and (tasks := hub_tasks(recipe)):
        notes.append(f"downloads the items of {', '.join(tasks)}")
    if name == ROBOTS.name and reads_published(catalog, work.crawl) and is_url(recipe.crawl.data_url):
        limit = file_limit(catalog, work.crawl)
        notes.append(
            f"downloads {f'{limit:,}' if limit else 'all'} of the crawl's files of robots.txt records"
        )
    units = work.node.units(catalog, work.crawl)
    notes += [
        _files(catalog, source)
        for stage, source in units
        if stage is EXTRACTED and not (catalog.current(RAW, source) and catalog.current(stage, source))
    ]
    if estimate := tokens_to_pay(catalog, name, work.crawl):
        notes.append(estimate)
    return "; ".join(notes)


def plan_rows(catalog: Catalog, names: set[str], todo: set[Work]) -> list[dict[str, Any]]:
    return [
        {
            "asset": work.node.name,
            "crawl": work.crawl or None,
            "action": "build" if work in todo else "reuse",
            "cost": _cost(catalog, work) if work in todo else "",
        }
        for work in all_work(catalog, names)
    ]

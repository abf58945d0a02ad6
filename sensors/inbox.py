"""The sensor that watches a folder."""

import json
import time
from pathlib import Path

import dagster as dg

from elmod_assets.assets.jobs import crawl_job
from elmod_assets.crawl.inputs import format_of
from elmod_assets.crawl.naming import crawl_name
from elmod_assets.sensors.launching import build_crawls, sensor_for
from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import belongs_to_a_home
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog

_UNFINISHED = (".part", ".partial", ".tmp", ".crdownload", ".open")


def _state(entry: Path) -> str | None:
    """Returns a hash of the entry's files, or None while it has none to read or one is unfinished."""
    try:
        files = sorted(path for path in entry.rglob("*") if path.is_file()) if entry.is_dir() else [entry]
        files = [file for file in files if not belongs_to_a_home(file)]
        is_downloading = any(file.suffix in _UNFINISHED for file in files)
        if is_downloading or not any(format_of(file.name) for file in files):
            return None
        return fingerprint([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    except FileNotFoundError:  # renamed just now
        return None


def _register(catalog: Catalog, entry: Path, state: str) -> str:
    """Makes the entry a crawl of the home, and returns the crawl's name."""
    catalog.home.create(catalog.home.draft())
    with changing_registry(catalog.home) as registry:
        name = crawl_name([str(entry)], registry, catalog.recipe)
        registry.crawls[name] = CrawlEntry(inputs=[str(entry)], by_sensor=True, state=state)
    return name


@sensor_for(crawl_job)
def inbox_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Makes a crawl of each file or folder in `crawl.inbox`, once it has stopped changing."""
    settings = catalog.recipe.crawl
    if not settings.inbox:
        return dg.SensorResult(skip_reason="crawl.inbox is not set, so no folder is watched.")
    if not Path(settings.inbox).is_dir():
        return dg.SensorResult(skip_reason=f"crawl.inbox names {settings.inbox}, which is no folder.")
    # The cursor says when each state was first seen. A copied file may have the dates of its original.
    before = json.loads(context.cursor or "{}")
    seen = {}
    settled = []
    for entry in sorted(Path(settings.inbox).glob("[!.]*")):
        if state := _state(entry):
            seen[state] = before.get(state, time.time())
            if time.time() - seen[state] >= settings.inbox_settle_seconds:
                settled.append(_register(catalog, entry, state))
    catalog.reload()
    note = f"{len(seen) - len(settled)} entries are still settling, and {len(settled)} are crawls."
    return build_crawls(context, catalog, settled, note, cursor=json.dumps(seen))

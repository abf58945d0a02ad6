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
    """Changes whenever its files do. None while it has nothing to read, or a download is under way."""
    try:
        files = sorted(path for path in entry.rglob("*") if path.is_file()) if entry.is_dir() else [entry]
        files = [file for file in files if not belongs_to_a_home(file)]
        if any(file.suffix in _UNFINISHED for file in files) or not any(
            format_of(file.name) for file in files
        ):
            return None
        return fingerprint([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
    except FileNotFoundError:  # renamed just now
        return None


@sensor_for(crawl_job)
def inbox_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Makes a crawl of each file or folder in `crawl.inbox`, once it has stopped changing."""
    settings = catalog.recipe.crawl
    if not settings.inbox:
        return dg.SensorResult(skip_reason="crawl.inbox is not set, so no folder is watched.")
    if not Path(settings.inbox).is_dir():
        return dg.SensorResult(skip_reason=f"crawl.inbox names {settings.inbox}, which is no folder.")
    # The files' own dates do not tell, since a copy can keep those of its originals.
    before, seen, settled = json.loads(context.cursor or "{}"), {}, []
    for entry in sorted(Path(settings.inbox).glob("[!.]*")):
        if state := _state(entry):
            seen[state] = before.get(state, time.time())
            if time.time() - seen[state] >= settings.inbox_settle_seconds:
                catalog.home.create(catalog.home.draft())
                with changing_registry(catalog.home) as registry:
                    name = crawl_name([str(entry)], registry, catalog.recipe)
                    registry.crawls[name] = CrawlEntry(inputs=[str(entry)], by_sensor=True, state=state)
                settled.append(name)
    catalog.reload()
    note = f"{len(seen) - len(settled)} entries are still settling, and {len(settled)} are crawls."
    return build_crawls(context, catalog, settled, note, cursor=json.dumps(seen))

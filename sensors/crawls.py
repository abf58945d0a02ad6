"""The sensor that watches Common Crawl's index."""

import time
from datetime import UTC, datetime

import dagster as dg

from elmod_assets.assets.jobs import crawl_job
from elmod_assets.crawl.commoncrawl import ARC_CRAWLS, ARC_REASON, is_published, listed_crawls
from elmod_assets.crawl.locations import Opener
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.curation import Crawl, Download
from elmod_assets.sensors.launching import build_crawls, sensor_for
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import SAMPLE, Catalog

_RETRY_SECONDS = 600
# A tick has 60 s.
_IMPATIENT = Opener(Download(attempts=2, first_wait_seconds=1, max_wait_seconds=2, timeout_seconds=10))


def _follows_the_index(catalog: Catalog) -> bool:
    """Returns whether the home has asked for Common Crawl. One of local files or of the sample has not."""
    settings = catalog.recipe.crawl
    crawls = catalog.registry.crawls
    starts_there = not crawls and bool(set(settings.start_with) - {SAMPLE})
    has_one = any(not entry.inputs and name != SAMPLE for name, entry in crawls.items())
    return starts_there or has_one or settings.index_url != Crawl().index_url


def _register_new_crawls(catalog: Catalog) -> str:
    """Adds the crawls that the index has gained since it was last read, and returns a note for the tick.

    At the first reading it only records what is listed.
    """
    settings = catalog.recipe.crawl
    listed = listed_crawls(settings, _IMPATIENT)
    is_first_reading = settings.index_url not in catalog.registry.listed
    known = catalog.registry.listed.get(settings.index_url, [])
    new = (
        [] if is_first_reading else [name for name in listed if name not in known and name not in ARC_CRAWLS]
    )
    waiting = [name for name in new if not is_published(name, settings, _IMPATIENT)]
    ready = [name for name in listed if name not in waiting]
    catalog.home.create(catalog.home.draft())
    with changing_registry(catalog.home) as registry:
        registry.listed[settings.index_url] = list(dict.fromkeys([*known, *ready]))
        for name in new:
            if name not in waiting:
                registry.crawls.setdefault(name, CrawlEntry(by_sensor=True))
    catalog.reload()
    ending = ", and were registered without a run." if is_first_reading else "."
    notes = [f"{len(listed)} crawls are listed{ending}"]
    notes += [f"{name} is listed, but its files are not there yet." for name in waiting]
    notes += [f"{name} {ARC_REASON}." for name in listed if name in ARC_CRAWLS and name not in known]
    return " ".join(notes)


@sensor_for(crawl_job)
def crawl_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Looks at the index every `crawl.poll_seconds`, and curates and scores each crawl that is new."""
    settings = catalog.recipe.crawl
    last_read = context.cursor  # Unix time
    note = "This home has no crawl of Common Crawl's, so the index is not watched."
    if _follows_the_index(catalog):
        note = "It is not yet time to look at the index again."
        if time.time() - float(last_read or 0) >= settings.poll_seconds:
            try:
                note = _register_new_crawls(catalog)
                last_read = str(time.time())
            except ElmodError as error:
                # A busy server must not be asked at every tick. This time makes the next try due soon.
                note = str(error)
                last_read = str(time.time() - max(0, settings.poll_seconds - _RETRY_SECONDS))
        due = datetime.fromtimestamp(float(last_read or 0) + settings.poll_seconds, UTC)
        note += f" The index is next read at {due:%H:%M:%S} UTC on {due:%Y-%m-%d}."
    added = [name for name, entry in catalog.registry.crawls.items() if entry.by_sensor and not entry.inputs]
    listed = [name for name in catalog.registry.listed.get(settings.index_url, ()) if name not in ARC_CRAWLS]
    return build_crawls(context, catalog, added, note, listed, last_read)

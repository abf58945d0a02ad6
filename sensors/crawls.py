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
    """A home of local files, or of the sample, has not asked for anything to be downloaded."""
    settings, crawls = catalog.recipe.crawl, catalog.registry.crawls
    starts_there = not crawls and bool(set(settings.start_with) - {SAMPLE})
    has_one = any(not entry.inputs and name != SAMPLE for name, entry in crawls.items())
    return starts_there or has_one or settings.index_url != Crawl().index_url


def _register_news(catalog: Catalog) -> str:
    settings = catalog.recipe.crawl
    listed = listed_crawls(settings, _IMPATIENT)
    known = catalog.registry.listed.get(settings.index_url)
    new = [name for name in listed if known is not None and name not in known and name not in ARC_CRAWLS]
    waiting = [name for name in new if not is_published(name, settings, _IMPATIENT)]
    catalog.home.create(catalog.home.draft())
    with changing_registry(catalog.home) as registry:
        registry.listed[settings.index_url] = list(
            dict.fromkeys([*(known or ()), *(n for n in listed if n not in waiting)])
        )
        for name in new:
            if name not in waiting:
                registry.crawls.setdefault(name, CrawlEntry(by_sensor=True))
    catalog.reload()
    notes = [
        f"{len(listed)} crawls are listed"
        + (", and were registered without a run." if known is None else ".")
    ]
    notes += [f"{name} is listed, but its files are not there yet." for name in waiting]
    notes += [f"{name} {ARC_REASON}." for name in listed if name in ARC_CRAWLS and name not in (known or ())]
    return " ".join(notes)


@sensor_for(crawl_job)
def crawl_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Looks at the index every `crawl.poll_seconds`, and curates and scores each crawl that is new."""
    settings, looked = catalog.recipe.crawl, context.cursor
    note = "This home has no crawl of Common Crawl's, so the index is not watched."
    if _follows_the_index(catalog):
        note = "It is not yet time to look at the index again."
        if time.time() - float(looked or 0) >= settings.poll_seconds:
            try:
                note, looked = _register_news(catalog), str(time.time())
            except ElmodError as error:  # a server that is busy must not be asked at every tick
                sooner = max(0, settings.poll_seconds - _RETRY_SECONDS)
                note, looked = str(error), str(time.time() - sooner)
        due = datetime.fromtimestamp(float(looked or 0) + settings.poll_seconds, UTC)
        note += f" The index is next read at {due:%H:%M:%S} UTC on {due:%Y-%m-%d}."
    own = [name for name, entry in catalog.registry.crawls.items() if entry.by_sensor and not entry.inputs]
    listed = [name for name in catalog.registry.listed.get(settings.index_url, ()) if name not in ARC_CRAWLS]
    return build_crawls(context, catalog, own, note, listed, looked)

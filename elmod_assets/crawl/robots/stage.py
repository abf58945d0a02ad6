"""The stages that gather robots.txt records: those published with a crawl, and the user's own."""

from collections.abc import Iterator
from functools import partial
from itertools import batched

import polars as pl

from elmod_assets.crawl.commoncrawl import robots_files
from elmod_assets.crawl.inputs import InputFile, has_changed, spread, stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.crawl.robots.index import write_index
from elmod_assets.crawl.robots.records import SCHEMA, read_robots
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.stage import Catalog, Facts, Output, Stage

_FILES_IN_A_SHARD = 50


class RobotsFacts(Facts):
    hosts: int = 0
    files: int = 0
    available: int = 0  # with those that `max_files` leaves out
    stamps: dict[str, str | None] = {}  # of the user's own files


def reads_published(catalog: Catalog, crawl: str) -> bool:
    """Returns whether the robots.txt records that Common Crawl publishes with this crawl are read."""
    is_wanted = catalog.profile(crawl).filters.url.honour_opt_outs
    return is_wanted and catalog.recipe.lists.robots.published != "none" and not catalog.origin(crawl).inputs


def file_limit(catalog: Catalog, crawl: str) -> int | None:
    return None if catalog.recipe.lists.robots.published == "all" else catalog.origin(crawl).max_files


def _settings(catalog: Catalog, crawl: str) -> object:
    if not reads_published(catalog, crawl):
        return None
    return catalog.recipe.crawl.data_url, file_limit(catalog, crawl)


def _read(files: tuple[InputFile, ...], opener: Opener, out: ShardWriter) -> None:
    frames = []
    for file in files:
        try:
            frames.append(read_robots(file.location, opener))
        except BadFile as error:
            raise BadFile(f"{file.location} {error}") from None
    out.write(pl.concat(frames))


def _build_published(job: Job) -> Output:
    catalog, crawl, download = job.catalog, job.source, job.recipe.download
    if not reads_published(catalog, crawl):
        return Output(facts=RobotsFacts())
    listed = robots_files(crawl, job.recipe.crawl, Opener(download))
    if not listed:
        job.say("none are published with this crawl")
        return Output(facts=RobotsFacts())
    chosen = spread([InputFile(*file) for file in listed.items()], file_limit(catalog, crawl))
    if len(chosen) < len(listed):
        job.say(
            f"reads {len(chosen):,} of {len(listed):,} files, and misses the opt-outs in the others; "
            "lists.robots.published=all reads every one"
        )
    opener = Opener.patient(catalog.home, download)
    mapped = job.map(
        [
            Task(files[0].name, [file.location for file in files], partial(_read, files, opener))
            for files in batched(chosen, _FILES_IN_A_SHARD, strict=False)
        ]
    )
    if mapped.bad_files:
        cause = next(iter(mapped.bad_files.values()))
        raise ElmodError(f"{cause}; run again, or set lists.robots.published=none to go without opt-outs.")
    files, hosts = write_index((shard.read() for shard in mapped.shards), job.scratch())
    return Output(mapped.shards, files, RobotsFacts(hosts=hosts, files=len(chosen), available=len(listed)))


def _build_own(job: Job) -> Output:
    locations = job.recipe.lists.robots.files
    stamps = {location: stamp_of(location) for location in locations}

    def tables() -> Iterator[pl.DataFrame]:
        for location in locations:
            with required(location, "lists.robots.files"):
                if (table := read_robots(location, Opener(job.recipe.download))).is_empty():
                    raise BadFile("has no record of a robots.txt")
            yield table

    files, hosts = write_index(tables(), job.scratch()) if locations else ({}, 0)
    facts = RobotsFacts(hosts=hosts, files=len(locations), available=len(locations), stamps=stamps)
    return Output(files=files, facts=facts)


def _own_files_changed(_: Catalog, manifest: Manifest) -> bool:
    return any(has_changed(*file) for file in RobotsFacts.of(manifest).stamps.items())


ROBOTS = Stage(
    "robots_txt",
    1,
    _settings,
    _build_published,
    per_source=True,
    schema=SCHEMA,
    facts=RobotsFacts,
    pinned=True,
)
OWN_ROBOTS = Stage(
    "own_robots_txt",
    1,
    lambda catalog, _: catalog.recipe.lists.robots.files,
    _build_own,
    facts=RobotsFacts,
    pinned=True,
    outdated=_own_files_changed,
)


def _published(catalog: Catalog, crawl: str) -> list[Manifest]:
    """Returns the crawl's records. While they wait to be read anew, its last ones still count."""
    if not reads_published(catalog, crawl):
        return []
    if manifest := catalog.find(ROBOTS, crawl):
        return [manifest]
    return Manifest.all_in(catalog.home.folder(ROBOTS.name, crawl))[-1:]


def known_records(catalog: Catalog) -> list[Manifest]:
    """Returns the outputs that have a host: those of all crawls, then the user's own."""
    found = [manifest for crawl in sorted(catalog.crawls) for manifest in _published(catalog, crawl)]
    if catalog.recipe.lists.robots.files:
        found.append(catalog.need(OWN_ROBOTS))
    return [manifest for manifest in found if RobotsFacts.of(manifest).hosts]

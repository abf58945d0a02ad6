"""The stage that lists a source's files. It copies none of them."""

from functools import partial

from elmod_assets.crawl.commoncrawl import warc_files
from elmod_assets.crawl.inputs import (
    InputFile,
    Listing,
    format_of,
    list_inputs,
    listing_has_changed,
    spread,
    stamps_of,
)
from elmod_assets.crawl.locations import Opener
from elmod_assets.errors import ElmodError
from elmod_assets.store.build import Job
from elmod_assets.store.files import read_json, write_json
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog, Output, Stage


def list_source(catalog: Catalog, source: str) -> tuple[Listing, int]:
    """The files that the recipe takes, and how many there are."""
    origin, recipe = catalog.origin(source), catalog.recipe
    if origin.inputs:
        listing = list_inputs(
            origin.inputs, partial(format_of, code=catalog.profile(source).language.code is None)
        )
    else:
        found = warc_files(source, recipe.crawl, Opener(recipe.download))
        listing = Listing([InputFile(name, location) for name, location in found.items()])
    return Listing(spread(listing.files, origin.max_files), listing.ignored), len(listing.files)


def files_of(manifest: Manifest) -> list[InputFile]:
    return [InputFile(*row) for row in read_json(manifest.file("files"))]


def _settings(catalog: Catalog, source: str) -> object:
    origin = catalog.origin(source)
    return origin.inputs or catalog.recipe.crawl.data_url, origin.max_files


def _build(job: Job) -> Output:
    catalog = job.catalog
    if job.source in job.recipe.crawl.exclude:
        raise ElmodError(f"{job.source} is in crawl.exclude; take it out of that list to build it.")
    listing, available = list_source(catalog, job.source)
    if job.source not in (*catalog.crawls, *job.recipe.corpora):  # a listed crawl, picked in the web UI
        with changing_registry(catalog.home) as registry:
            registry.crawls.setdefault(job.source, CrawlEntry())
    path = job.scratch() / "files.json"
    write_json(path, listing.files)
    sizes = [file.size for file in listing.files]
    facts = {
        "files": len(listing.files),
        "available": available,
        "bytes": None if None in sizes else sum(filter(None, sizes)),
        "ignored": listing.ignored[:20],
    }
    return Output(files={"files": path}, facts=facts, digest=stamps_of(listing.files))


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    source = manifest.source or ""
    inputs = catalog.origin(source).inputs
    return listing_has_changed(inputs, lambda: list_source(catalog, source)[0].files, manifest.digest)


RAW = Stage("raw_snapshot", 1, _settings, _build, per_source=True, pinned=True, outdated=_outdated)

"""The stage that lists a source's files. It copies none of them."""

from contextlib import suppress
from functools import partial

from elmod_assets.crawl.commoncrawl import warc_files
from elmod_assets.crawl.inputs import (
    InputFile,
    Listing,
    Wanted,
    inputs_have_changed,
    is_input,
    list_inputs,
    spread,
    stamps_of,
    statuses_of,
)
from elmod_assets.crawl.locations import Opener, local_path
from elmod_assets.crawl.survey import surveyed
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.fields import BUNDLED
from elmod_assets.store.files import CutOff, read_json, write_json
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import STAGES, Catalog, Facts, Output, Stage


class RawFacts(Facts):
    files: int
    available: int  # with those that `max_files` leaves out
    bytes: int | None
    ignored: list[str]
    statuses: dict[str, str] = {}  # of the local inputs


def wanted_by(catalog: Catalog, source: str) -> Wanted:
    """Returns the test of whether the source reads a file that lies in one of its folders."""
    return partial(is_input, code=catalog.profile(source).language.code is None)


def files_of(manifest: Manifest) -> list[InputFile]:
    return [InputFile.from_row(row) for row in read_json(manifest.file("files"))]


def _listed_before(catalog: Catalog, source: str) -> list[InputFile]:
    """Returns the source's files as this recipe listed them, or else as the last recipe did."""
    others = Manifest.all_in(catalog.home.folder(RAW.name, source))
    for manifest in filter(None, [catalog.find(RAW, source), *reversed(others)]):
        with suppress(FileNotFoundError, CutOff):
            return files_of(manifest)
    return []


def list_source(catalog: Catalog, source: str) -> tuple[Listing, int]:
    """Returns the files that the recipe takes, and how many the source has."""
    origin, recipe = catalog.origin(source), catalog.recipe
    if origin.inputs:
        listing = list_inputs(origin.inputs, wanted_by(catalog, source), _listed_before(catalog, source))
    else:
        found = warc_files(source, recipe.crawl, Opener(recipe.download))
        listing = Listing([InputFile(name, location) for name, location in found.items()])
    gone = [file for file in listing.files if file.location in listing.gone][: origin.max_files]
    present = [file for file in listing.files if file.location not in listing.gone]
    room = origin.max_files - len(gone) if origin.max_files else None  # files that are gone keep their place
    taken = spread(present, room)
    return Listing(sorted(gone + taken) if gone else taken, listing.ignored, listing.gone), len(listing.files)


def gone_inputs(catalog: Catalog, source: str) -> list[str]:
    inputs = [given for given in catalog.origin(source).inputs if local_path(given)]
    present = statuses_of(inputs, wanted_by(catalog, source))
    return [given for given in inputs if given not in present]


def _settings(catalog: Catalog, source: str) -> object:
    origin = catalog.origin(source)
    return origin.inputs or catalog.recipe.crawl.data_url, origin.max_files


def _build(job: Job) -> Output:
    catalog = job.catalog
    if job.source in job.recipe.crawl.exclude:
        raise ElmodError(f"{job.source} is in crawl.exclude; take it out of that list to build it.")
    statuses = statuses_of(catalog.origin(job.source).inputs, wanted_by(catalog, job.source))
    listing, available = list_source(catalog, job.source)
    if job.source not in (*catalog.crawls, *job.recipe.corpora):  # a listed crawl, picked in the web UI
        with changing_registry(catalog.home) as registry:
            registry.crawls.setdefault(job.source, CrawlEntry())
    files = surveyed(job, listing.files, _listed_before(catalog, job.source))
    path = job.scratch() / "files.json"
    write_json(path, files)
    sizes = [file.size for file in files]
    facts = RawFacts(
        files=len(files),
        available=available,
        bytes=None if None in sizes else sum(filter(None, sizes)),
        ignored=listing.ignored[:20],
        statuses=statuses,
    )
    return Output(files={"files": path}, facts=facts, digest=stamps_of(files))


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    source = manifest.source or ""
    inputs, statuses = catalog.origin(source).inputs, RawFacts.of(manifest).statuses
    # A new release may bundle other files. That alone is no reason to rebuild what has been read.
    if catalog.find(STAGES["extracted_shards"], source):
        inputs = [given for given in inputs if not given.startswith(BUNDLED)]
    return inputs_have_changed(inputs, wanted_by(catalog, source), statuses)


RAW = Stage(
    "raw_snapshot", 1, _settings, _build, per_source=True, facts=RawFacts, pinned=True, outdated=_outdated
)

"""How much each source has to read. A crawl's list of files is long, so it is fetched once at most."""

from functools import lru_cache
from typing import NamedTuple

from elmod_assets.crawl.commoncrawl import warc_files
from elmod_assets.crawl.locations import Opener, local_path
from elmod_assets.crawl.snapshot import RAW, RawFacts, list_source
from elmod_assets.store.stage import Catalog


class InputSize(NamedTuple):
    files: int  # that the recipe takes
    available: int
    bytes: int | None


@lru_cache(1000)
def input_size(catalog: Catalog, source: str) -> InputSize:
    origin, recipe = catalog.origin(source), catalog.recipe
    if raw := catalog.current(RAW, source):
        facts = RawFacts.of(raw)
        return InputSize(facts.files, facts.available, facts.bytes)
    if not origin.inputs:
        available = len(warc_files(source, recipe.crawl, Opener(recipe.download)))
        return InputSize(min(available, origin.max_files or available), available, None)
    listing, available = list_source(catalog, source)
    sizes = [file.size for file in listing.files]
    return InputSize(len(sizes), available, None if None in sizes else sum(filter(None, sizes)))


def is_downloaded(catalog: Catalog, source: str) -> bool:
    return not all(map(local_path, catalog.origin(source).inputs or [catalog.recipe.crawl.data_url]))

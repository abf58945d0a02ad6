"""Keeping up to date what was up to date in format 1, by giving it its new address too."""

from contextlib import suppress

import polars as pl

from elmod_assets.crawl.inputs import list_inputs, stamps_of, statuses_of
from elmod_assets.crawl.locations import local_path
from elmod_assets.crawl.robots.stage import OWN_ROBOTS, ROBOTS
from elmod_assets.crawl.snapshot import RAW, RawFacts, list_source
from elmod_assets.crawl.tables import is_table
from elmod_assets.crawl.takedowns import TAKEDOWN
from elmod_assets.crawl.url_index import URL_INDEX
from elmod_assets.curate.copy_index import COPY_INDEX
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUPLICATED, DedupFacts, earlier_sources
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.screening import SCREENING
from elmod_assets.errors import ElmodError
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.graph import NODES
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.migration.addresses import Format1Catalog
from elmod_assets.migration.records import stored_units
from elmod_assets.recipe.curation import Robots
from elmod_assets.store.build import Builder
from elmod_assets.store.builds import record_builds
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import NO_SOURCE, Catalog, Stage

_MOST_INPUT_BYTES = 10**10  # of a source, to be read here; a larger one is read by the next run
_IN_ORDER = list(dict.fromkeys(stage for node in NODES.values() for stage in node.stages))


def _units(catalog: Catalog) -> list[tuple[Stage, str]]:
    sources = catalog.in_order(catalog.sources)
    return [
        (stage, source) for stage in _IN_ORDER for source in (sources if stage.per_source else [NO_SOURCE])
    ]


def record_last_builds(catalogs: list[Format1Catalog]) -> None:
    """Records each stage's last build: that of the home's recipe, else of the last run's, else the newest."""
    home = catalogs[0].home
    newest = [
        manifest
        for stage, source in stored_units(home)
        if stage is not SIGNATURES
        for manifest in Manifest.all_in(home.folder(stage.name, source))[-1:]
    ]
    record_builds(home, catalogs[-1].recipe, newest)
    for catalog in catalogs:
        record_builds(home, catalog.recipe, filter(None, (catalog.find(*unit) for unit in _units(catalog))))


def _lost_to_an_excluded_page(catalog: Catalog, dedup: Manifest) -> bool:
    """Returns whether a copy or a passage was removed in favour of a page that is itself excluded."""
    excluded = set[str]()
    for source in (*DedupFacts.of(dedup).against, dedup.source or ""):
        for shard in catalog.need(SCREENING, source).shards():
            excluded.update(shard.read("doc_id", "reason").filter(pl.col("reason") != TAKEDOWN)["doc_id"])
    if not excluded:
        return False
    winners = pl.concat_list("duplicate_of", "passage_owners")
    names_one = winners.list.eval(pl.element().is_in(excluded)).list.any().any()
    return any(
        shard.read("duplicate_of", "passage_owners").select(names_one).item() for shard in dedup.shards()
    )


def _still_holds(catalog: Catalog, stage: Stage, source: str, old: Manifest) -> bool:
    """Returns whether an output of format 1 is to be given its new address."""
    if stage is DEDUPLICATED:
        is_alike = earlier_sources(catalog, source) == DedupFacts.of(old).against
        return is_alike and not _lost_to_an_excluded_page(catalog, old)
    return stage.per_source or stage in (INSTRUCTIONS, DATA_CARD)  # the others have kept their addresses


def _with_files(catalog: Catalog, conversations: Manifest) -> Manifest:
    """Adds the list of input files to the manifest's facts, if those files have not changed."""
    sources = catalog.recipe.instruct.in_use.values()
    paths = [path for source in sources for path in source.paths]
    with suppress(ElmodError):
        files = []
        if all(map(local_path, paths)):
            files = [file for source in sources for file in list_inputs(source.paths, is_table).files]
        if stamps_of(files) == conversations.facts["stamps"]:
            conversations.facts = conversations.facts | {
                "files": files,
                "statuses": statuses_of(paths, is_table),
            }
    return conversations


def _survey(builder: Builder, raw: Manifest) -> None:
    """Lists a small, unchanged source again, so that its files are known by their content from now on."""
    source, catalog = raw.source or "", builder.catalog
    inputs = catalog.origin(source).inputs
    is_small = inputs and all(map(local_path, inputs)) and (RawFacts.of(raw).bytes or 0) <= _MOST_INPUT_BYTES
    if is_small and stamps_of(list_source(catalog, source)[0].files) == raw.digest:
        builder.make(RAW, source)


def _without_robots_records(catalog: Catalog, crawl: str) -> None:
    """Stores an empty set of robots.txt records. The large download waits for `elmod refresh robots_txt`."""
    lists = catalog.recipe.lists.model_copy(update={"robots": Robots(published="none")})
    variant = Catalog(catalog.home, catalog.recipe.model_copy(update={"lists": lists}))
    empty, _ = Builder(variant).make(ROBOTS, crawl)
    empty.model_copy(update={"fingerprint": catalog.fingerprint(ROBOTS, crawl)}).save()
    catalog.reload()


def _save_at_new_address(catalog: Catalog, stage: Stage, source: str, stored: Manifest) -> None:
    inputs = [catalog.need(need, source) for need in stage.needs]
    changes = {
        "fingerprint": catalog.fingerprint(stage, source),
        "inputs": {needed.stage: needed.fingerprint for needed in inputs},
        "input_digests": {needed.stage: needed.digest for needed in inputs},
        "method": catalog.method(stage, source),
    }
    copy = stored.model_copy(update=changes)
    if stage is INSTRUCTIONS:
        copy = _with_files(catalog, copy)
    copy.save()
    catalog.reload()


def carry_over(old: Format1Catalog) -> None:
    """Makes each output that was up to date for the catalog's recipe up to date in format 2 too."""
    builder = Builder(catalog := Catalog(old.home, old.recipe))
    for stage, source in _units(catalog):
        with suppress(ElmodError):  # it stays out of date, and readers get the last build
            if stage in (SCREENING, OWN_ROBOTS, URL_INDEX, COPY_INDEX):
                builder.make(stage, source)
            elif stage is ROBOTS:
                if source in catalog.crawls and old.find(EXCLUSIONS, source):
                    _without_robots_records(catalog, source)
            elif not (stored := old.find(stage, source)):
                continue
            elif stage is RAW:
                _survey(builder, stored)
            elif _still_holds(catalog, stage, source, stored):
                _save_at_new_address(catalog, stage, source, stored)

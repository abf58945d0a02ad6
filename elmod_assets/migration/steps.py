"""The parts of the step to format 2, in their order."""

from contextlib import closing

from elmod_assets.llm.cache import ReplyCache
from elmod_assets.llm.client import cache_path
from elmod_assets.migration.addresses import Format1Catalog, recipes_of
from elmod_assets.migration.outputs import carry_over, record_last_builds
from elmod_assets.migration.records import update_records
from elmod_assets.migration.takedowns import remove_killed_exports, update_takedowns
from elmod_assets.store.home import Home
from elmod_assets.store.registry import REGISTRY_FILE, read_registry
from elmod_assets.store.stage import Catalog
from elmod_assets.work import record_current


def to_format_2(home: Home) -> None:
    catalogs = [Format1Catalog(home, recipe) for recipe in recipes_of(home)]
    update_records(catalogs)
    record_last_builds(catalogs)
    update_takedowns(home)
    remove_killed_exports(home)
    for catalog in catalogs:
        carry_over(catalog)
    record_current(Catalog(home, home.recipe()))
    if cache_path(home).exists():
        with closing(ReplyCache(cache_path(home))) as cache:
            cache.mark_as_format_1()
    home.write(REGISTRY_FILE, read_registry(home))  # which makes its backup

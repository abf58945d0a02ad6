"""Opening a home for reading."""

from elmod_assets.last_build import last_build
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.migration import migrate
from elmod_assets.store.stage import Catalog
from elmod_assets.store.takedowns import Takedowns


def readable(catalog: Catalog) -> Catalog:
    """The last complete build, without the text of a takedown that was interrupted."""
    if not catalog.holds_any:
        migrate(catalog.home)
        if not Takedowns.read(catalog.home).scrubbed:
            finish_takedowns(catalog.home)
        catalog.takedowns = Takedowns.read(catalog.home)
        catalog.reload()
    return last_build(catalog)

"""Building assets from Python, without Dagster: for experiments, benchmarks and scripts."""

from itertools import chain

from elmod_assets.graph import node_named, upstream
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.migration import migrate
from elmod_assets.store.build import Builder
from elmod_assets.work import batches, record_current


def build(builder: Builder, *assets: str) -> None:
    """Brings the assets up to date for the builder's catalog, with all that they are made from."""
    catalog = builder.catalog
    names = upstream(*(node_named(asset).name for asset in assets))
    catalog.check_names()
    migrate(catalog.home)
    with builder.running() as run_id:
        finish_takedowns(catalog.home, run_id)
        catalog.release()
        for work in chain.from_iterable(batches(catalog, names)):
            for unit in work.node.units(catalog, work.crawl):
                builder.make(*unit)
        finish_takedowns(catalog.home, run_id)
    catalog.release()
    record_current(catalog)

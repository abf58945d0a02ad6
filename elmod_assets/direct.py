"""Building assets from Python, without Dagster: for experiments, benchmarks and scripts."""

from elmod_assets.graph import node_named, pending, upstream
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.store.build import Builder


def build(builder: Builder, *assets: str) -> None:
    """Brings the assets up to date for the builder's catalog, with all that they are made from."""
    catalog = builder.catalog
    names = upstream(*(node_named(asset).name for asset in assets))
    built: set[tuple[str, str, str]] = set()
    with builder.running() as run_id:
        finish_takedowns(catalog.home, run_id)
        catalog.reload()
        # Again from the start after each, since a source that is built can put a later one out of date.
        while True:
            units = (
                u for w in pending(catalog, names, catalog.crawls) for u in w.node.units(catalog, w.crawl)
            )
            keyed = (
                (unit, (unit[0].name, unit[1], catalog.fingerprint(*unit)))
                for unit in units
                if not catalog.current(*unit)
            )
            if not (first := next((pair for pair in keyed if pair[1] not in built), None)):
                break
            builder.make(*first[0])
            built.add(first[1])
        finish_takedowns(catalog.home, run_id)
    catalog.release()

"""Throwaway homes for the benchmarks."""

from pathlib import Path

from elmod_assets import direct
from elmod_assets.recipe.load import Draft
from elmod_assets.store.build import Builder
from elmod_assets.store.home import Home
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog


def new_home(folder: str | Path, changes: dict | None = None, *inputs: str | Path) -> Catalog:
    """On the demo recipe, with the inputs as its crawl `own`."""
    home = Home.at(Path(folder, "home"))
    home.create(Draft("demo", changes or {}))
    catalog = Catalog(home, home.recipe())
    if inputs:
        add_crawl(catalog, "own", *inputs)
    return catalog


def add_crawl(catalog: Catalog, name: str, *inputs: str | Path) -> None:
    with changing_registry(catalog.home) as registry:
        registry.crawls[name] = CrawlEntry(inputs=[str(Path(given).resolve()) for given in inputs])
    catalog.reload()


def build(catalog: Catalog, *assets: str, workers: int | None = 1) -> Catalog:
    direct.build(Builder(catalog, workers), *assets)
    return catalog

"""Which crawls a home has, where their files are, and the order in which sources were ingested."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from elmod_assets.store.home import Home

REGISTRY_FILE = "crawls.json"


class CrawlEntry(BaseModel):
    inputs: list[str] = []  # empty for a crawl of Common Crawl's
    max_files: int | None = None  # null: the recipe's
    by_sensor: bool = False
    state: str | None = None  # of an inbox entry's files, when the sensor took them


class Registry(BaseModel):
    crawls: dict[str, CrawlEntry] = {}  # those that someone asked for
    listed: dict[str, list[str]] = {}  # per index, the crawls that the sensor has dealt with
    ingested: list[str] = []  # of two copies of a text, the one in the earlier source stays
    damaged: set[tuple[str, str]] = set()  # stages and sources with a shard to build again
    trained_with_adamw: bool = False  # under release 0.1, so that this stays its default optimizer
    training_runs: dict[str, str] = {}  # that have not ended: their settings' hash, and their mix's


def read_registry(home: Home) -> Registry:
    return home.read(REGISTRY_FILE, Registry)


@contextmanager
def changing_registry(home: Home) -> Iterator[Registry]:
    with home.lock("registry"):
        registry = read_registry(home)
        before = registry.model_copy(deep=True)
        yield registry
        if registry != before:
            home.write(REGISTRY_FILE, registry)

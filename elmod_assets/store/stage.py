"""What a stage is, and the catalog that finds its output for a recipe."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elmod_assets.crawl.takedowns import Takedowns
from elmod_assets.errors import NotBuilt
from elmod_assets.recipe.profile import Profile, profile_of
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.registry import CrawlEntry, Registry, read_registry
from elmod_assets.store.shard import Shard

if TYPE_CHECKING:
    from elmod_assets.store.build import Job

SAMPLE = "sample"
NO_SOURCE = ""


@dataclass
class Output:
    shards: list[Shard] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # moved into the store and named by content
    facts: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    digest: str | None = None  # where later stages are to depend on less than all of it


@dataclass(frozen=True, eq=False)
class Stage:
    """Its fingerprint is a hash of `version`, `settings` and the digests of `needs`."""

    name: str
    version: int  # raise it when the same inputs would give another result
    settings: Callable[[Catalog, str], Any]
    build: Callable[[Job], Output]
    per_source: bool = False
    needs: tuple[Stage, ...] = ()
    # Read too, but no part of the fingerprint unless `settings` makes them so: all crawls' outputs
    # of a stage, or the data that a pinned stage is fitted on.
    after: tuple[Stage, ...] = ()
    pinned: bool = False  # built again only on request
    checks: tuple[str, ...] = ()
    prepare: Callable[[Job], None] | None = None  # runs before the fingerprint is taken
    outdated: Callable[[Catalog, Manifest], bool] | None = None  # by something outside the home
    lock: str | None = None  # shared by all sources, where they must be built one at a time

    def __post_init__(self) -> None:
        STAGES[self.name] = self


STAGES: dict[str, Stage] = {}


class Catalog:
    """A home's outputs as one recipe sees them. It only reads."""

    def __init__(self, home: Home, recipe: Recipe, registry: Registry | None = None) -> None:
        self.home, self.recipe = home, recipe
        self.registry = registry or read_registry(home)
        self.takedowns = Takedowns.read(home)
        self._found: dict[tuple[str, str], Manifest | None] = {}
        self._held: dict[tuple[str, str], Manifest | None] = {}
        self._profiles: dict[str | None, Profile] = {}

    def reload(self) -> None:
        self.registry, self.takedowns = read_registry(self.home), Takedowns.read(self.home)
        self._found = dict(self._held)

    def release(self) -> None:
        self._held.clear()
        self.reload()

    def hold(self, manifest: Manifest) -> None:
        """From now on this is the stage's output, whatever arrives in the home."""
        self._held[manifest.stage, manifest.source or NO_SOURCE] = manifest
        self._found.update(self._held)

    @property
    def recipe_key(self) -> str:
        return fingerprint(self.recipe)

    @property
    def crawls(self) -> list[str]:
        """In the order of ingestion. The sample stands in until a home has a crawl of its own."""
        names, ingested = list(self.registry.crawls), set(self.registry.ingested)
        still_needed = not names or (
            SAMPLE in ingested and ingested.isdisjoint(names) and SAMPLE not in names
        )
        if SAMPLE in self.recipe.crawl.start_with and still_needed:
            names.append(SAMPLE)
        return self.in_order(name for name in names if name not in self.recipe.crawl.exclude)

    @property
    def corpora(self) -> list[str]:
        return self.in_order(name for name, corpus in self.recipe.corpora.items() if corpus.paths)

    @property
    def sources(self) -> list[str]:
        return [*self.crawls, *self.corpora]

    def in_order(self, sources: Iterable[str]) -> list[str]:
        rank = {name: position for position, name in enumerate(self.registry.ingested)}
        return sorted(sources, key=lambda name: rank.get(name, len(rank)))

    def origin(self, source: str) -> CrawlEntry:
        if corpus := self.recipe.corpora.get(source):
            return CrawlEntry(inputs=corpus.paths, max_files=corpus.max_files)
        entry = self.registry.crawls.get(source, CrawlEntry())
        if entry.inputs:
            return entry
        if source == SAMPLE:
            return CrawlEntry(inputs=["bundled:crawl"], max_files=entry.max_files)
        return CrawlEntry(max_files=entry.max_files or self.recipe.crawl.max_files)

    def profile(self, source: str = NO_SOURCE) -> Profile:
        corpus = self.recipe.corpora.get(source)
        key = source if corpus else None
        if key not in self._profiles:
            self._profiles[key] = profile_of(self.recipe, corpus)
        return self._profiles[key]

    def fingerprint(self, stage: Stage, source: str) -> str:
        inputs = [self.need(upstream, source).digest for upstream in stage.needs]
        return fingerprint(stage.name, stage.version, stage.settings(self, source), inputs)

    def find(self, stage: Stage, source: str = NO_SOURCE) -> Manifest | None:
        source = source if stage.per_source else NO_SOURCE
        key = (stage.name, source)
        if key not in self._found:
            try:
                address = self.fingerprint(stage, source)
                self._found[key] = Manifest.read(self.home.folder(stage.name, source), address)
            except NotBuilt:
                self._found[key] = None
        return self._found[key]

    def need(self, stage: Stage, source: str = NO_SOURCE) -> Manifest:
        if manifest := self.find(stage, source):
            return manifest
        of = f" of {source}" if stage.per_source else ""
        raise NotBuilt(
            f"{stage.name}{of} is missing or out of date; materialize it first, or use `elmod run`."
        )

    def newest(self, stage: Stage) -> Manifest | None:
        """For a model: it stays the recipe's newest when a crawl arrives that it was not trained on."""
        if manifest := self.find(stage):
            return manifest
        earlier = [m for m in Manifest.all_in(self.home.folder(stage.name)) if m.recipe == self.recipe_key]
        return earlier[-1] if earlier else None

    def current(self, stage: Stage, source: str = NO_SOURCE) -> Manifest | None:
        """Like `find`, but also looks whether it is damaged or the files it was made from have changed."""
        manifest = self.find(stage, source)
        if manifest and (stage.name, manifest.source or NO_SOURCE) in self.registry.damaged:
            return None
        return None if manifest and stage.outdated and stage.outdated(self, manifest) else manifest

"""What a stage is, and the catalog that finds its output for a recipe."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import BaseModel

from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.recipe.profile import Profile, profile_of
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.mapping import HandsOn, Incomplete
from elmod_assets.store.registry import CrawlEntry, Registry, read_registry
from elmod_assets.store.shard import Shard
from elmod_assets.store.takedowns import Takedowns

SAMPLE = "sample"
NO_SOURCE = ""


class Facts(BaseModel):
    """What a stage says of its output as a whole. Each stage that has any declares a subclass."""

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls.model_validate(manifest.facts)


@dataclass
class Output:
    shards: list[Shard] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # moved into the store and named by content
    facts: Facts = field(default_factory=Facts)
    checks: list[Check] = field(default_factory=list)
    steps: tuple[str, ...] | None = None  # of the funnel, where they are not the stage's usual ones
    digest: str | None = None  # where later stages are to depend on less than all of it


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of the pipeline. Its fingerprint hashes `version`, `settings` and the digests of `needs`."""

    name: str
    version: int  # raise it when the same inputs would give another result
    settings: Callable[[Catalog, str], Any]
    build: Callable[[Any], Output]  # from a Job
    per_source: bool = False
    needs: tuple[Stage, ...] = ()
    # Read too, but no part of the fingerprint unless `settings` makes them so: all crawls' outputs
    # of a stage, or the data that a pinned stage is fitted on.
    after: tuple[Stage, ...] = ()
    schema: pl.Schema = field(default_factory=pl.Schema)  # of its shards
    hands_on: HandsOn | None = None  # None: all of a shard
    steps: tuple[str, ...] = ()  # of the funnel, if it can drop documents
    facts: type[Facts] = Facts
    # All that a document's result depends on beside its text, where results can be carried over.
    method: Callable[[Catalog, str], Any] | None = None
    incomplete: Incomplete | None = None
    pinned: bool = False  # built again only on request
    checks: tuple[str, ...] = ()
    prepare: Callable[[Any], None] | None = None  # runs before the fingerprint is taken
    outdated: Callable[[Catalog, Manifest], bool] | None = None  # by something outside the home
    finish: Callable[[Any], None] | None = None  # runs once a new output is committed
    kept: Callable[[Catalog], Manifest | None] | None = None  # an output to use, whatever the fingerprint
    digest_of: Callable[[Manifest], str] = lambda needed: needed.digest  # the part of it that is read

    def __post_init__(self) -> None:
        STAGES[self.name] = self


STAGES: dict[str, Stage] = {}


class Catalog:
    """A home's outputs as one recipe sees them. It only reads."""

    def __init__(self, home: Home, recipe: Recipe, registry: Registry | None = None) -> None:
        self.home, self.recipe = home, recipe
        self.registry = registry or read_registry(home)
        self.takedowns = Takedowns.read(home)
        self.notices: list[str] = []  # for whoever reads held outputs that are out of date
        self._found: dict[tuple[str, str], Manifest | None] = {}
        self._held: dict[tuple[str, str], Manifest | None] = {}
        self._profiles: dict[str | None, Profile] = {}
        self._held_profiles: dict[str, Profile] = {}

    def reload(self) -> None:
        """Sees what has been built since. Takedowns are not read again, so none changes a run midway."""
        self.registry = read_registry(self.home)
        self._found = dict(self._held)

    def release(self) -> None:
        """Gives up what `hold` has fixed, and reads the home again."""
        self._held.clear()
        self._held_profiles.clear()
        self.takedowns = Takedowns.read(self.home)
        self.reload()

    def hold(self, manifest: Manifest) -> None:
        """From now on this is the stage's output, whatever arrives in the home."""
        self.hold_as(STAGES[manifest.stage], manifest.source or NO_SOURCE, manifest)

    def hold_as(self, stage: Stage, source: str, manifest: Manifest | None) -> None:
        self._held[stage.name, source] = self._found[stage.name, source] = manifest

    @property
    def holds_any(self) -> bool:
        return bool(self._held)

    def hold_profile(self, source: str, profile: Profile) -> None:
        self._held_profiles[source] = profile

    @cached_property
    def is_variant(self) -> bool:
        """Whether the recipe is not the home's own."""
        try:
            return self.home.recipe() != self.recipe
        except ElmodError:
            return True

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
        if source in self._held_profiles:
            return self._held_profiles[source]
        corpus = self.recipe.corpora.get(source)
        key = source if corpus else None
        if key not in self._profiles:
            self._profiles[key] = profile_of(self.recipe, corpus)
        return self._profiles[key]

    def fingerprint(self, stage: Stage, source: str) -> str:
        inputs = [stage.digest_of(self.need(upstream, source)) for upstream in stage.needs]
        return fingerprint(stage.name, stage.version, stage.settings(self, source), inputs)

    def method(self, stage: Stage, source: str) -> str | None:
        return fingerprint(stage.version, stage.method(self, source)) if stage.method else None

    def find(self, stage: Stage, source: str = NO_SOURCE) -> Manifest | None:
        """Returns the stage's output for the recipe, if it is built."""
        source = source if stage.per_source else NO_SOURCE
        key = (stage.name, source)
        if key not in self._found:
            try:
                kept, folder = stage.kept and stage.kept(self), self.home.folder(stage.name, source)
                self._found[key] = kept or Manifest.read(folder, self.fingerprint(stage, source))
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

    def input_of(self, manifest: Manifest, stage: Stage) -> Manifest | None:
        """Returns the output of `stage` that `manifest` was made from. It may be out of date by now."""
        if not (address := manifest.inputs.get(stage.name)):
            return None
        folder = self.home.folder(stage.name, manifest.source if stage.per_source else None)
        return Manifest.read(folder, address, manifest.input_digests.get(stage.name))

    def newest(self, stage: Stage) -> Manifest | None:
        """Returns the recipe's last model, even if a crawl has arrived that it was not trained on."""
        if manifest := self.find(stage):
            return manifest
        earlier = [m for m in Manifest.all_in(self.home.folder(stage.name)) if m.recipe == self.recipe_key]
        return earlier[-1] if earlier else None

    def current(self, stage: Stage, source: str = NO_SOURCE) -> Manifest | None:
        """Like `find`, but also looks whether it is damaged or the files it was made from have changed."""
        manifest = self.find(stage, source)
        if not manifest or (stage.name, manifest.source or NO_SOURCE) in self.registry.damaged:
            return None
        if stage.incomplete and stage.incomplete(manifest.counts):
            return None
        return None if stage.outdated and stage.outdated(self, manifest) else manifest

    def check_names(self) -> None:
        if both := sorted(
            self.registry.crawls.keys() & self.recipe.corpora.keys() | {SAMPLE} & self.recipe.extra.keys()
        ):
            raise ElmodError(f"{both[0]} is the name of a crawl; give the corpus extra.{both[0]} another.")

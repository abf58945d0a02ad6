"""What `run` and `plan` are asked for, and carrying it out. The command line and the library share it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from elmod_assets.cli.costs import plan_rows
from elmod_assets.cli.runner import Runner
from elmod_assets.cli.terminal import warn
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.naming import requested
from elmod_assets.errors import ElmodError
from elmod_assets.export.models import check_runtimes
from elmod_assets.graph import NODES, node_named, upstream
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.migration import migrate
from elmod_assets.recipe.load import Draft, check_word_lists
from elmod_assets.store.damage import discard_damaged
from elmod_assets.store.files import entries
from elmod_assets.store.home import Home
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog
from elmod_assets.work import distrust_changed_inputs, manifests_of, pending, record_current


@dataclass
class Request:
    catalog: Catalog  # as if the crawls were registered
    draft: Draft
    crawls: dict[str, CrawlEntry]
    assets: set[str]
    recipe: str | None
    settings: list[str]

    @classmethod
    def checked(
        cls,
        home: str | None,
        inputs: list[str],
        crawls: list[str],
        max_files: int | None,
        recipe: str | None,
        settings: list[str],
        until: str | None,
    ) -> Self:
        """Checks everything that can be checked before the home is touched."""
        migrate(found := Home.at(home))
        draft = Draft.read(recipe) if recipe else found.draft("laptop" if inputs or crawls else "demo")
        draft = draft.with_settings(settings)
        assets = upstream(node_named(until).name) if until else set(NODES)
        catalog = Catalog(found, draft.resolve())
        check_word_lists(catalog.recipe)
        added = requested(inputs, crawls, max_files, catalog.registry, catalog.recipe)
        catalog.registry.crawls.update(added)
        catalog.check_names()
        if not catalog.crawls and any(NODES[name].per_crawl for name in assets):
            raise ElmodError("There is no crawl to build; name input files, or a crawl with --crawl.")
        return cls(catalog, draft, added, assets, recipe, settings)

    def plan(self) -> list[dict[str, Any]]:
        todo = set(pending(self.catalog, self.assets, self.catalog.crawls))
        return plan_rows(self.catalog, self.assets, todo)

    def run(
        self, workers: int | None, verify: bool = False, on_failure: Callable[[], None] = lambda: None
    ) -> Runner:
        catalog, is_first = self.catalog, not self.catalog.home.recipe_file.exists()
        if "model_exports" in self.assets:
            check_runtimes(catalog)
        catalog.home.create(self.draft)
        with changing_registry(catalog.home) as registry:
            new = [name for name in self.crawls if name not in registry.crawls]
            registry.crawls.update(self.crawls)
        finish_takedowns(catalog.home)
        catalog.release()
        for path in discard_damaged(catalog.home, manifests_of(catalog, self.assets), verify):
            warn(f"{path} is damaged or missing, and is built again.")
        if verify:
            distrust_changed_inputs(catalog)
        catalog.reload()
        runner = Runner(catalog, workers=workers)
        if (self.recipe or self.settings) and catalog.home.recipe() != catalog.recipe:
            runner = Runner(catalog, self.recipe, self.settings, workers)
        try:
            runner.build(self.assets, required=self.crawls)
        except ElmodError:
            on_failure()
            self._withdraw(new, is_first)
            raise
        record_current(catalog)
        return runner

    def _withdraw(self, new: list[str], is_first: bool) -> None:
        """What never got started must not stand in the way of the next try."""
        home = self.catalog.home
        folders = {name: home.folder(EXTRACTED.name, name) for name in self.catalog.crawls}
        started = {name for name, at in folders.items() if any(n.endswith(".json") for n in entries(at))}
        with changing_registry(home) as registry:
            registry.crawls = {
                name: e for name, e in registry.crawls.items() if name in started or name not in new
            }
        if is_first and not started:
            home.recipe_file.unlink()

"""The store, as the assets of one run see it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import dagster as dg
from pydantic import Field, PrivateAttr

from elmod_assets.errors import ElmodError
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.migration import migrate
from elmod_assets.store.files import remove
from elmod_assets.store.home import Home
from elmod_assets.store.runs import dead_runs, running
from elmod_assets.store.stage import Catalog


class StoreResource(dg.ConfigurableResource):
    """A home, and the recipe that a run builds in it."""

    home: str | None = Field(
        default=None, description="The home's folder. By default $ELMOD_HOME, or ./elmod-home."
    )
    recipe: str | None = Field(
        default=None, description="A recipe's name or file, to build a variant of the home's own."
    )
    settings: list[str] = Field(default=[], description="Changes for a variant, each as KEY=VALUE.")
    echo: bool = Field(default=False, description="Whether progress is written to the terminal too.")
    _catalog: Catalog | None = PrivateAttr(None)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        if not context.run:  # a sensor's tick
            yield self
            return
        try:
            home = self.catalog.home
        except ElmodError as error:
            raise dg.Failure(str(error)) from None
        home.create(home.draft())
        home.record_recipe(context.run.run_id, self.catalog.recipe)
        with running(home, context.run.run_id):
            finish_takedowns(home, context.run.run_id)
            self.catalog.release()
            yield self
            finish_takedowns(home, context.run.run_id)

    @property
    def catalog(self) -> Catalog:
        """The run's catalog. It is read once, so that editing the recipe does not change a run midway."""
        if not self._catalog:
            home = Home.at(self.home)
            migrate(home)
            self._catalog = Catalog(home, home.recipe(self.recipe, self.settings))
        return self._catalog

    def report(self, context: dg.AssetExecutionContext | dg.OpExecutionContext, message: str) -> None:
        context.log.info(message)
        self.show(message)

    def show(self, message: str) -> None:
        if self.echo:
            print(message, file=sys.stderr, flush=True)


def open_instance(home: Home) -> dg.DagsterInstance:
    """Opens the home's Dagster instance. Databases that Dagster was killed while making are made anew."""
    ready = home.dagster / "ready"
    with home.lock("dagster"):
        if not ready.exists() and not any(home.path.glob("runs/*.yaml")):
            for name in ("history", "schedules"):
                remove(home.dagster / name)
        instance = dg.DagsterInstance.from_config(str(home.dagster))
        if not ready.exists():
            # Each of its storages makes its tables when it is first used.
            instance.get_runs_count()
            instance.all_asset_keys()
            instance.all_instigator_state()
            ready.touch()
    close_dead_runs(home, instance)
    return instance


def close_dead_runs(home: Home, instance: dg.DagsterInstance) -> None:
    """Marks killed runs as failed. They would count as running for ever, and keep queued runs waiting."""
    for run_id in dead_runs(home):
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            instance.report_run_failed(run, "Its process was killed. Finished shards are kept.")

"""Running the assets from the command line.

The runs go into the home's Dagster instance, and show in its UI.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from elmod_assets.errors import ElmodError
from elmod_assets.graph import NODES
from elmod_assets.store.stage import NO_SOURCE, Catalog
from elmod_assets.tokens.mix import MIX
from elmod_assets.training.phases import ANNEALED, BASE
from elmod_assets.training.tuning import INSTRUCT
from elmod_assets.work import Work, batches


@dataclass
class Runner:
    """Builds assets through Dagster, in this process, and records what was built and what failed."""

    catalog: Catalog
    recipe: str | None = None  # with `settings`, a variant
    settings: list[str] = field(default_factory=list)
    workers: int | None = None
    built: list[Work] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # crawl -> why

    @cached_property
    def _instance(self) -> Any:
        from elmod_assets.resources.store import open_instance

        home = self.catalog.home
        variable = home.deployment.postgres_env
        if variable and not os.environ.get(variable):
            raise ElmodError(f"{variable} is not set; set it to the URL of the home's Postgres database.")
        return open_instance(home)

    @cached_property
    def _llm(self) -> Any:
        """One for all the runs that it starts, so that they share `llm.run_token_budget`."""
        import dagster as dg

        from elmod_assets.resources.llm import LlmResource

        return dg.ResourceDefinition.hardcoded_resource(LlmResource())

    def show_plan(self, seconds: float) -> None:
        import elmod_assets.definitions  # noqa: F401  (the assets describe their outputs)
        from elmod_assets.assets.status import show_plan

        show_plan(self._instance, self.catalog, seconds)

    def _job(self, names: list[str], crawl: str, refresh: bool) -> Any:
        """Returns a job for the assets, with a name that says what the run is for."""
        import dagster as dg

        from elmod_assets.assets.jobs import variant_job
        from elmod_assets.definitions import ASSETS, resources

        is_variant = bool(self.recipe or self.settings)
        goal = next((name for name in reversed(names) if NODES[name].units(self.catalog, crawl)), names[-1])
        if refresh:
            verb = "refresh"
        elif is_variant:
            verb = "variant"
        else:
            verb = "build"
        name = re.sub(r"\W", "_", f"{verb}_{goal}_of_{crawl}" if crawl else f"{verb}_{goal}", flags=re.ASCII)
        job = variant_job(name, names, crawl) if is_variant else dg.define_asset_job(name, names)
        return dg.Definitions(ASSETS, jobs=[job], resources=resources() | {"llm": self._llm}).resolve_job_def(
            name
        )

    def materialize(self, names: Iterable[str], crawl: str = NO_SOURCE, refresh: bool = False) -> None:
        from elmod_assets.assets.factory import CRAWLS
        from elmod_assets.assets.making import FROM_COMMAND_LINE, REFRESH

        job = self._job(list(names), crawl, refresh)
        if job.partitions_def:
            self._instance.add_dynamic_partitions(CRAWLS.name, [crawl])
        store = {
            "home": str(self.catalog.home.path),
            "recipe": self.recipe,
            "settings": self.settings,
            "echo": True,
        }
        config = {"store": {"config": store}, "compute": {"config": {"workers": self.workers}}}
        result = job.execute_in_process(
            partition_key=crawl if job.partitions_def else None,
            instance=self._instance,
            run_config={"resources": config, "loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            tags=FROM_COMMAND_LINE | (REFRESH if refresh else {}),
            raise_on_error=False,
        )
        self.catalog.release()
        if not result.success:
            raise _failure(result)

    def build(self, names: set[str], required: Iterable[str] = ()) -> None:
        """Builds the named assets until nothing is left to do.

        A crawl that fails is left out, unless it is `required` or the last one.
        """
        for batch in batches(self.catalog, names, self.failed):
            crawl = batch[0].crawl
            # Assets for which the recipe has nothing go along with the mix, so that the UI says so.
            if any(work.node.name == MIX.name for work in batch):
                empty = [
                    node for node in NODES.values() if node.name in names and not node.units(self.catalog)
                ]
                batch = batch + [Work(node) for node in empty]
            try:
                self.materialize([work.node.name for work in batch], crawl)
            except ElmodError as error:
                is_last_crawl = len(self.catalog.crawls) == len(self.failed) + 1
                if not crawl or crawl in required or is_last_crawl:
                    raise
                self.failed[crawl] = str(error)
            else:
                self.built += batch
            # What has arrived since a model's run began starts no second run unasked.
            if any(stage in (BASE, ANNEALED, INSTRUCT) for work in batch for stage in work.node.stages):
                break


def _failure(result: Any) -> BaseException:
    """Returns the exception to raise for a run that has failed."""
    errors = (event.event_specific_data.error for event in result.all_events if event.is_failure)
    error = next(filter(None, errors), None)
    while error and error.cause and error.cls_name != "Failure":
        error = error.cause
    if not error or error.cls_name in ("KeyboardInterrupt", "DagsterExecutionInterruptedError"):
        return KeyboardInterrupt()
    if error.cls_name == "Failure":
        return ElmodError(error.message.partition(": ")[2].strip())
    if error.cls_name in ("OSError", "PermissionError"):
        return ElmodError(
            f"{error.message.strip()}; fix that and run again, which keeps the finished shards."
        )
    return RuntimeError(f"Run {result.run_id} failed by a fault in ELMOD:\n{error.to_string()}")

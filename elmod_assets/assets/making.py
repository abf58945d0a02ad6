"""Building an asset's stages within a Dagster run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import dagster as dg

from elmod_assets.assets.events import Built
from elmod_assets.assets.guards import refuse_the_sample, refuse_to_lose_crawls
from elmod_assets.errors import ElmodError
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.resources.trainer import TrainerResource
from elmod_assets.store.build import Builder
from elmod_assets.tokens.mix import MIX
from elmod_assets.work import Work

# Tags of a run.
REFRESH = {"elmod/pinned": "refresh"}  # builds the run's assets anew, pinned or not
FROM_COMMAND_LINE = {"elmod/launched_by": "command"}


@contextmanager
def failing_plainly() -> Iterator[None]:
    """Shows an `ElmodError` in Dagster as a failure with its message, and without its traceback."""
    try:
        yield
    except ElmodError as error:
        raise dg.Failure(str(error)) from None


@dataclass
class Maker:
    """Builds assets with the resources of one run."""

    context: dg.OpExecutionContext | dg.AssetExecutionContext
    store: StoreResource
    compute: ComputeResource
    llm: LlmResource
    trainer: TrainerResource

    @property
    def is_variant(self) -> bool:
        return bool(self.store.recipe or self.store.settings) and self.store.catalog.is_variant

    def _run_has(self, tags: dict[str, str]) -> bool:
        return tags.items() <= self.context.run.tags.items()

    def make(self, work: Work) -> tuple[Built, bool]:
        """Builds an asset's stages. Returns the output, and whether all of it was there already."""
        node = work.node
        catalog = self.store.catalog
        builder = Builder(
            catalog,
            self.compute.workers,
            self.llm.spending(),
            self.trainer.trainer(self.context, lambda line: self.store.show(f"{node.name}: {line}")),
            run_id=self.context.run.run_id,
            report=lambda message: self.store.report(self.context, message),
        )
        catalog.reload()
        refuse_the_sample(catalog, work.crawl)
        # `elmod run` itself names each crawl that the mix goes on without.
        if node.name == MIX.name and not self._run_has(FROM_COMMAND_LINE):
            refuse_to_lose_crawls(catalog)
        made = [builder.make(*unit, self._run_has(REFRESH)) for unit in node.units(catalog, work.crawl)]
        built = Built(catalog, work.crawl, [manifest for manifest, _ in made], node.name)
        return built, not any(is_new for _, is_new in made)

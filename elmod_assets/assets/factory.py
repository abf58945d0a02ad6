"""What all assets share: build the node's stages, report their checks, and describe the result."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import dagster as dg

from elmod_assets.assets import checks
from elmod_assets.assets.events import DESCRIBE, Built, Metadata, code_version
from elmod_assets.assets.making import Maker, failing_plainly
from elmod_assets.graph import NODES, upstream
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.resources.trainer import TrainerResource
from elmod_assets.store.build import CheckFailed
from elmod_assets.store.stage import NO_SOURCE, Catalog
from elmod_assets.work import Work

warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec", dg.PreviewWarning)

CRAWLS = dg.DynamicPartitionsDefinition(name="crawl")


def _build(maker: Maker, work: Work) -> Iterator[Any]:
    try:
        built, reused = maker.make(work)
    except CheckFailed as error:
        yield checks.result(error.check.name, [error.check])
        raise
    metadata = built.metadata(reused)
    yield dg.MaterializeResult(
        metadata=metadata,
        data_version=dg.DataVersion(built.data_version),
        check_results=checks.results(work.node, built.manifests),
        tags=built.tags(metadata),
    )


def _build_variant(maker: Maker, context: dg.AssetExecutionContext, work: Work) -> Iterator[Any]:
    """Builds a variant's asset, and the selected assets that follow it.

    A variant reports no materialization, so Dagster skips the steps of those assets.
    """
    selected = {key.path[0] for key in context.job_def.asset_layer.selected_asset_keys}
    crawl = context.run.tags.get("dagster/partition", NO_SOURCE)
    following = [name for name in NODES if name in selected and work.node.name in upstream(name)]
    needed = upstream(*following) & selected
    for node in NODES.values():
        if node.name in needed:
            maker.make(Work(node, crawl if node.per_crawl else NO_SOURCE))
    context.log.info("This is a variant, so the assets go on showing the home's own recipe.")
    home = maker.store.catalog.home
    home_catalog = Catalog(home, home.recipe())
    manifests = (home_catalog.find(*unit) for unit in work.node.units(home_catalog, work.crawl))
    yield from checks.results(work.node, list(filter(None, manifests)))


def asset_in(group: str) -> Callable[[Callable[[Built], Metadata]], dg.AssetsDefinition]:
    """Returns a decorator that makes an asset of this group from a function that returns its metadata.

    The function's name picks the node of the graph, and its docstring is shown in the UI.
    """

    def define(describe: Callable[[Built], Metadata]) -> dg.AssetsDefinition:
        node = NODES[describe.__name__]
        partitions = CRAWLS if node.per_crawl else None
        DESCRIBE[node.name] = describe

        @dg.asset(
            name=node.name,
            group_name=group,
            description=inspect.getdoc(describe),
            deps=list(node.deps),
            partitions_def=partitions,
            check_specs=checks.specs(node, partitions),
            code_version=code_version(node),
            output_required=False,
        )
        def build(
            context: dg.AssetExecutionContext,
            store: StoreResource,
            compute: ComputeResource,
            llm: LlmResource,
            trainer: TrainerResource,
        ) -> Iterator[Any]:
            maker = Maker(context, store, compute, llm, trainer)
            work = Work(node, context.partition_key if node.per_crawl else NO_SOURCE)
            with failing_plainly():
                if maker.is_variant:
                    yield from _build_variant(maker, context, work)
                else:
                    yield from _build(maker, work)

        return build

    return define

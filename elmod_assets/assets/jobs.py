"""The jobs: those that the sensors launch, one for all the way to the mix, and one for each pinned asset."""

import dagster as dg
from pydantic import Field

from elmod_assets.assets.events import input_versions
from elmod_assets.assets.factory import CRAWLS
from elmod_assets.assets.making import REFRESH, Maker, failing_plainly
from elmod_assets.crawl.naming import requested
from elmod_assets.graph import NODES, node_named, upstream
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.resources.trainer import TrainerResource
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import NO_SOURCE
from elmod_assets.work import Work, batches, record_current

CRAWL_ASSETS = upstream(*(name for name, node in NODES.items() if node.per_crawl))
MIX_ASSETS = upstream("data_card") - CRAWL_ASSETS
MODEL_ASSETS = set(NODES) - CRAWL_ASSETS - MIX_ASSETS

crawl_job = dg.define_asset_job(
    "build_crawl", sorted(CRAWL_ASSETS), description="Curates and scores one crawl."
)
mix_job = dg.define_asset_job("build_mix", sorted(MIX_ASSETS), description="Brings the mix up to date.")
model_job = dg.define_asset_job(
    "build_model", sorted(MODEL_ASSETS), description="Trains, evaluates and exports."
)
REFRESH_JOBS = [
    dg.define_asset_job(
        f"refresh_{name}",
        [name],
        run_tags=REFRESH,
        description=f"Fits or downloads {name} again, which can put all that is made from it out of date.",
    )
    for name, node in NODES.items()
    if node.pinned
]


class Goal(dg.Config):
    until: str = Field(default="data_card", description="The asset to stop at.")


@dg.op
def build_what_is_out_of_date(
    context: dg.OpExecutionContext,
    config: Goal,
    store: StoreResource,
    compute: ComputeResource,
    llm: LlmResource,
    trainer: TrainerResource,
) -> None:
    """Builds every crawl and all that follows. It is one op, since a run of assets has only one partition."""
    maker = Maker(context, store, compute, llm, trainer)
    catalog = store.catalog
    with failing_plainly():
        names = upstream(node_named(config.until).name)
        if names >= MIX_ASSETS:  # with a crawl's assets that nothing later reads
            names |= CRAWL_ASSETS
        first_crawls = requested([], [], None, catalog.registry, catalog.recipe)
        with changing_registry(catalog.home) as registry:
            registry.crawls.update(first_crawls)
        catalog.reload()
        context.instance.add_dynamic_partitions(CRAWLS.name or "", catalog.crawls)
        for batch in batches(catalog, names):
            for work in batch:
                built, reused = maker.make(work)
                if not maker.is_variant:
                    for event in built.events(input_versions(context.instance, work.node), reused):
                        context.log_event(event)  # type: ignore[arg-type]  # it takes checks too
        catalog.release()
        record_current(catalog)


@dg.job(
    name="build_all", description="Builds all that is missing or out of date, up to the mix and its card."
)
def all_job() -> None:
    build_what_is_out_of_date()


def variant_job(name: str, assets: list[str], crawl: str = NO_SOURCE) -> dg.JobDefinition:
    """Returns a job for `elmod run --set`. It names no asset, so its run changes nothing that one shows."""

    @dg.op
    def build_variant(
        context: dg.OpExecutionContext,
        store: StoreResource,
        compute: ComputeResource,
        llm: LlmResource,
        trainer: TrainerResource,
    ) -> None:
        maker = Maker(context, store, compute, llm, trainer)
        with failing_plainly():
            for node in NODES.values():
                if node.name in assets:
                    maker.make(Work(node, crawl))

    @dg.job(name=name)
    def job() -> None:
        build_variant()

    return job

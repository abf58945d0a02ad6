"""Experiments, launched from the UI."""

import dagster as dg
from pydantic import Field

from elmod_assets.assets.making import failing_plainly
from elmod_assets.assets.metadata import image, table
from elmod_assets.experiments.run import run_experiment
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.store.build import Builder


class Choice(dg.Config):
    experiment: str = Field(default="schedules", description="A built-in experiment's name, or a file.")


@dg.op
def compare_variants(
    context: dg.OpExecutionContext,
    config: Choice,
    store: StoreResource,
    compute: ComputeResource,
    llm: LlmResource,
) -> None:
    builder = Builder(
        store.catalog, compute.workers, llm.spending(), run_id=context.run.run_id, report=context.log.info
    )
    with failing_plainly():
        comparison = run_experiment(builder, config.experiment, store.recipe, store.settings)
    failed = table({"variant": variant, "why": why} for variant, why in comparison.failed.items())
    metadata = {
        "table": table(comparison.rows),
        "plot": image(comparison.plot.read_bytes()),
        "failed": failed,
    }
    context.log_event(
        dg.AssetMaterialization(["experiments", comparison.plot.stem], comparison.question, metadata)
    )


@dg.job(name="ablate", description="Trains a set of recipe variants and compares them.")
def ablate_job() -> None:
    compare_variants()

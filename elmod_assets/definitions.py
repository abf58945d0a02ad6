"""The code location."""

import dagster as dg

from elmod_assets.assets import curate, ingest, jobs, model, quality, release, sources, synthetic, tokens
from elmod_assets.assets.experiments import ablate_job
from elmod_assets.resources.compute import ComputeResource
from elmod_assets.resources.llm import LlmResource
from elmod_assets.resources.store import StoreResource
from elmod_assets.resources.trainer import TrainerResource
from elmod_assets.sensors.crawls import crawl_sensor
from elmod_assets.sensors.downstream import mix_sensor, training_sensor
from elmod_assets.sensors.inbox import inbox_sensor
from elmod_assets.sensors.status import status_sensor

ASSETS = [
    asset
    for module in (ingest, curate, quality, sources, synthetic, tokens, model, release)
    for asset in vars(module).values()
    if isinstance(asset, dg.AssetsDefinition)
]


def resources() -> dict[str, object]:
    return {
        "store": StoreResource(),
        "compute": ComputeResource(),
        "llm": LlmResource(),
        "trainer": TrainerResource(),
    }


defs = dg.Definitions(
    assets=ASSETS,
    jobs=[jobs.all_job, jobs.crawl_job, jobs.mix_job, jobs.model_job, *jobs.REFRESH_JOBS, ablate_job],
    sensors=[status_sensor, crawl_sensor, inbox_sensor, mix_sensor, training_sensor],
    resources=resources(),
    # A step would cost 1.7 s in a process of its own. Shards are what runs in parallel.
    executor=dg.in_process_executor,
)

"""The sensor that keeps what the UI shows equal to what `elmod plan` says."""

import dagster as dg

from elmod_assets.assets.status import show_plan
from elmod_assets.sensors.launching import sensor_for
from elmod_assets.store.stage import Catalog

_SECONDS = 20  # of the 60 that a tick has


@sensor_for(None, slowest=10)
def status_sensor(context: dg.SensorEvaluationContext, catalog: Catalog) -> dg.SensorResult:
    """Shows each asset and partition as missing, out of date or built, as `elmod plan` says."""
    if not catalog.home.exists:
        return dg.SensorResult(skip_reason="There is no home yet; the job build_all makes one.")
    status = show_plan(context.instance, catalog, _SECONDS, context.cursor)
    note = f"{status.to_build:,} assets and partitions are missing or out of date."
    if not status.to_build:
        note = "Everything is up to date."
    if status.corrected:
        note += f" The state of {status.corrected:,} was corrected{'' if status.state else ' so far'}."
    return dg.SensorResult(skip_reason=note, cursor=status.state or "unfinished")

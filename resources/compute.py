"""Where shards are computed."""

import dagster as dg
from pydantic import Field


class ComputeResource(dg.ConfigurableResource):
    """Processes on this machine, or the Ray cluster that `elmod deploy` has named."""

    workers: int | None = Field(default=None, ge=1, description="By default one for each core.")

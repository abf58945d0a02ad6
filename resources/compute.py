"""Where shards are computed."""

import dagster as dg
from pydantic import Field

from elmod_assets.store.pool import Pool


class ComputeResource(dg.ConfigurableResource):
    """A pool of processes on this machine."""

    workers: int | None = Field(default=None, ge=1, description="By default one for each core.")

    def pool(self) -> Pool:
        return Pool(self.workers)

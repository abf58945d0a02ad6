"""Where a home keeps its store, computes its shards and records its runs. None of it changes a result."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import Field

from elmod_assets.errors import missing_extra
from elmod_assets.recipe.fields import Settings

_EXTRAS = {"store": ("s3", "s3fs"), "ray": ("ray", "ray"), "postgres_env": ("postgres", "dagster_postgres")}


class Deployment(Settings):
    store: Annotated[str, Field(pattern=r"^s3://[^/@]+(/[^/]+)*/?$")] | None = None  # null: in the home
    ray: str | None = None  # the cluster's address, or auto; null: processes on this machine
    # The name of the environment variable with the database's URL, which has a password in it. Null: SQLite.
    postgres_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None

    def check_extras(self) -> None:
        for setting, (extra, package) in _EXTRAS.items():
            if getattr(self, setting) and not find_spec(package):
                raise missing_extra(extra, f"The deployment's `{setting}`")

    def bucket(self) -> Path | None:
        if not self.store:
            return None
        from upath import UPath

        # Other machines write there too, so no listing may be remembered.
        return cast(Path, UPath(self.store.rstrip("/"), use_listings_cache=False))

    def dagster_storage(self) -> dict[str, Any] | None:
        return {"postgres": {"postgres_url": {"env": self.postgres_env}}} if self.postgres_env else None

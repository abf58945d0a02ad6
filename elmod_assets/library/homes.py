"""A home, with the commands that build it and ask it."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.cli.options import read_catalog
from elmod_assets.cli.request import Request
from elmod_assets.cli.summary import failed_checks
from elmod_assets.cli.terminal import warn
from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.lineage import history
from elmod_assets.lineage.database import query_errors
from elmod_assets.lineage.views import connect
from elmod_assets.recipe.fields import absolute
from elmod_assets.recipe.load import BUILTIN
from elmod_assets.store import home
from elmod_assets.store.stage import Catalog

type Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Home:
    """A home as a program uses it. Each call reads it anew, and so sees what other processes have built."""

    path: Path
    recipe: str | None
    settings: tuple[str, ...]

    def _request(
        self, inputs: Iterable[Location], crawl: str | None, max_files: int | None, until: str | None
    ) -> Request:
        given = [os.fspath(location) for location in inputs]
        crawls = [crawl] if crawl else []
        return Request.checked(
            str(self.path), given, crawls, max_files, self.recipe, list(self.settings), until
        )

    def _readable(self) -> Catalog:
        return read_catalog(str(self.path), self.recipe, list(self.settings))

    @store_errors()
    def run(
        self,
        *inputs: Location,
        crawl: str | None = None,
        max_files: int | None = None,
        until: str | None = None,
        workers: int | None = None,
    ) -> pl.DataFrame:
        """Builds what is missing or out of date, as `elmod run` does. Returns the view `funnel`."""
        request = self._request(inputs, crawl, max_files, until)
        runner = request.run(workers)
        for where, check in failed_checks(request.catalog, request.assets):
            warn(f"Warning from {where}: {check.description}")
        for name, why in runner.failed.items():
            raise ElmodError(f"All is built but {name}: {why}")
        return self.sql("FROM funnel")

    @store_errors()
    def plan(
        self,
        *inputs: Location,
        crawl: str | None = None,
        max_files: int | None = None,
        until: str | None = None,
    ) -> list[dict[str, Any]]:
        """Returns what `run` would build and reuse: rows of `asset`, `crawl`, `action` and `cost`."""
        return self._request(inputs, crawl, max_files, until).plan()

    @store_errors()
    def sql(self, query: str, *parameters: object, crawl: str | None = None) -> pl.DataFrame:
        """Runs a DuckDB query over the views. Each `?` in it takes one of the parameters."""
        database = connect(self._readable(), query, [crawl] if crawl else ())
        with query_errors():
            return database.frame(query, *parameters)

    @store_errors()
    def explain(self, document: str) -> list[dict[str, Any]]:
        """Returns the history of a URL or a document id, once for each time that it came in."""
        return history.explain(self._readable(), document)


def open_home(
    path: Location | None = None,
    recipe: Location | None = None,
    settings: Mapping[str, Any] | Iterable[str] = (),
) -> Home:
    """Names a home as --home, --recipe and --set do. A new one is created by its first `run`."""
    if isinstance(settings, Mapping):
        settings = [
            f"{key}={json.dumps(value, default=os.fspath, ensure_ascii=False)}"
            for key, value in settings.items()
        ]
    elif isinstance(settings, str):
        settings = [settings]
    name = os.fspath(recipe) if recipe else None
    if name and name.lower() not in BUILTIN:
        name = absolute(name, Path.cwd())
    found = home.Home.at(os.fspath(path) if path else None)
    return Home(found.path, name, tuple(settings))

"""The home: one folder with the store, the Dagster instance and a recipe."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import yaml
from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, ValidationError

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.load import Draft
from elmod_assets.recipe.settings import Recipe
from elmod_assets.recipe.yaml_file import read_mapping, validate
from elmod_assets.store.deployment import Deployment
from elmod_assets.store.files import CACHES, write_text

FORMAT_VERSION = 2
DEFAULT_HOME = "elmod-home"
# What ELMOD itself puts into a home. None of it is ever read as input.
_OWN_FOLDERS = "backup copies dagster experiments exports locks recipes runs store tensorboard"
_OWN_FILES = (
    "builds.json crawls.json deployment.yaml elmod.json recipe.yaml reviews.json takedowns.json ui.json"
)
_OWN_ENTRIES = {*_OWN_FOLDERS.split(), *_OWN_FILES.split()}
_RECIPE_HEADING = (
    "# What this home builds. Edit it here or with `elmod use`; `elmod plan` shows the effect.\n"
)
_INSTANCE = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    # Progress goes to the event log. Capturing the terminal as well would start two processes a run.
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
    # Each run uses every core, so a third would only wait for them. The second keeps crawls
    # coming while a model trains.
    "concurrency": {"runs": {"max_concurrent_runs": 2}},
}


def belongs_to_a_home(path: Path) -> bool:
    return any(
        own.name in _OWN_ENTRIES and own.with_name("elmod.json").exists() for own in (path, *path.parents)
    )


class Marker(BaseModel):
    format_version: int = FORMAT_VERSION
    id: str | None = None  # once it has claimed a place in a bucket
    migrating_from: int | None = None


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def at(cls, path: str | Path | None = None) -> Self:
        """Names a home that may not exist yet, and refuses a folder that cannot be one."""
        home = cls(Path(path or os.environ.get("ELMOD_HOME") or DEFAULT_HOME).expanduser().resolve())
        if home.exists:
            version = home.read(home.marker.name, Marker).format_version
            if version > FORMAT_VERSION:
                raise ElmodError(f"{home.path} has format version {version}; update ELMOD to open it.")
        elif home.path.is_file() or (home.path / "store").exists() or (home.path / "dagster").exists():
            raise ElmodError(f"{home.path} is in use but is no ELMOD home; choose another with --home.")
        return home

    @property
    def marker(self) -> Path:
        return self.path / "elmod.json"

    @property
    def exists(self) -> bool:
        return self.marker.is_file()

    @property
    def recipe_file(self) -> Path:
        return self.path / "recipe.yaml"

    @property
    def dagster(self) -> Path:
        return self.path / "dagster"

    @property
    def deployment_file(self) -> Path:
        return self.path / "deployment.yaml"

    @cached_property
    def deployment(self) -> Deployment:
        path = self.deployment_file
        deployment = validate(Deployment, read_mapping(path) if path.exists() else {}, str(path))
        deployment.check_extras()
        return deployment

    @cached_property
    def base(self) -> Path:
        """What holds `store`: the home itself, or a place in a bucket."""
        if bucket := self.deployment.bucket():
            CACHES[str(bucket)] = self.path / "copies"
        return bucket or self.path

    @property
    def store(self) -> Path:
        return self.base / "store"

    def folder(self, stage: str, source: str | None = None) -> Path:
        return self.store / stage / source if source else self.store / stage

    def scratch(self, stage: str, source: str | None = None) -> Path:
        """Returns a stage's working folder. It is on this machine, even if the store is not."""
        return self.path / "store" / stage / (source or "") / "scratch"

    def read[Record: BaseModel](self, name: str, kind: type[Record]) -> Record:
        """Reads one of the home's own JSON files. If it is lost or cut off, its backup stands in."""
        present = [path for path in (self.path / name, self.path / "backup" / name) if path.exists()]
        for path in present:
            with suppress(ValidationError):
                return kind.model_validate_json(path.read_bytes())
        if present:
            raise ElmodError(f"{present[0]} is cut off or damaged; restore it from a backup of the home.")
        return kind()

    def write(self, name: str, record: BaseModel) -> None:
        for folder in (self.path / "backup", self.path):
            write_text(folder / name, record.model_dump_json(indent=1))

    def lock(self, name: str) -> BaseFileLock:
        """Returns a lock that the operating system frees when its holder dies."""
        return FileLock(self.path / "locks" / f"{name}.lock")

    def draft(self, default: str = "demo") -> Draft:
        return Draft.read(str(self.recipe_file) if self.recipe_file.exists() else default)

    def recipe(self, name: str | None = None, settings: Iterable[str] = ()) -> Recipe:
        """Returns the home's recipe, or a variant of it."""
        return (Draft.read(name) if name else self.draft()).with_settings(settings).resolve()

    def use(self, draft: Draft) -> None:
        write_text(self.recipe_file, _RECIPE_HEADING + draft.to_yaml())

    def create(self, draft: Draft) -> None:
        """Adds what is missing; an existing home keeps its recipe."""
        if not self.recipe_file.exists():
            self.use(draft)
        self.mark()

    def mark(self) -> None:
        if not self.exists:
            self.write(self.marker.name, Marker())
        if not (self.dagster / "dagster.yaml").exists():
            write_text(self.dagster / "dagster.yaml", yaml.safe_dump(_INSTANCE))

    def record_recipe(self, run_id: str, recipe: Recipe) -> None:
        text = yaml.safe_dump(recipe.model_dump(mode="json"), allow_unicode=True, sort_keys=False)
        write_text(self.path / "runs" / f"{run_id}.yaml", text)

"""What a stage's build function works with."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.recipe.profile import Profile
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.files import each, fingerprint
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import Mapped, Task, map_shards, stored_shard
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Stage

Trainer = Callable[[list[str], Path], int]  # runs a command with this log, and returns its exit status


@dataclass
class Spending:
    """On language models, by all stages of one run."""

    paid_tokens: int = 0
    allowed: bool = True  # if not, only stored replies are used


@dataclass
class Job:
    """All that a stage's build function may use."""

    catalog: Catalog
    stage: Stage
    source: str
    refresh: bool
    pool: Pool
    spending: Spending
    trainer: Trainer | None
    report: Callable[[str], None]
    make: Callable[[Stage, str], tuple[Manifest, bool]]  # for an input that is built only when it is needed
    run_id: str | None
    fingerprint: str = ""
    reused_shards: int = 0
    cpu_seconds: float = 0  # beside those of its shards
    _checked: set[Stage] = field(default_factory=set)
    _last_progress: float = field(default_factory=time.monotonic)

    @property
    def recipe(self) -> Recipe:
        return self.catalog.recipe

    @property
    def profile(self) -> Profile:
        return self.catalog.profile(self.source)

    @property
    def folder(self) -> Path:
        return self.catalog.home.folder(self.stage.name, self.source)

    def scratch(self) -> Path:
        """A working folder that survives a crash, and goes when the output is committed."""
        path = self.catalog.home.scratch(self.stage.name, self.source) / self.fingerprint
        path.mkdir(parents=True, exist_ok=True)
        return path

    @property
    def shared_scratch(self) -> Path:
        """A working folder in the store, where every worker can reach it."""
        return self.folder / "scratch" / self.fingerprint

    def run[T](self, calls: Sequence[Callable[[], T]], pool: Pool | None = None) -> list[T]:
        """Runs work that makes no shard on the workers."""
        timed = (pool or self.pool).run([partial(_timed, call) for call in calls])
        self.cpu_seconds += sum(seconds for _, seconds in timed)
        return [result for result, _ in timed]

    def input(self, stage: Stage) -> Manifest:
        """Returns an input's manifest, after checking its files. A folder is checked by its reader."""
        manifest = self.catalog.need(stage, self.source)
        if stage not in self._checked:
            for name in manifest.files:
                if manifest.stored(name).suffix:
                    manifest.checked(name)
            self._checked.add(stage)
        return manifest

    @property
    def method(self) -> str | None:
        return self.catalog.method(self.stage, self.source)

    def say(self, message: str) -> None:
        self.report(f"{self.stage.name} {self.source}".strip() + f": {message}")

    def progress(self, done: int, total: int | None, unit: str = "shards") -> None:
        if done == total or time.monotonic() - self._last_progress > 5:
            self._last_progress = time.monotonic()
            self.say(f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}")

    def _salt(self, settings: Any) -> str:
        return fingerprint(self.stage.name, self.stage.version, settings)

    def is_stored(self, tasks: Sequence[Task], settings: Any = None) -> list[bool]:
        """Returns for each task whether `map` would find its shard, and not compute it."""
        salt = self._salt(settings)
        stems = [self.folder / fingerprint(salt, task.inputs) for task in tasks]
        return [
            bool(shard) for _, shard in each(partial(stored_shard, self.stage.incomplete), stems, self.folder)
        ]

    def map(
        self,
        tasks: Sequence[Task],
        settings: Any = None,
        pool: Pool | None = None,
        quiet: bool = False,
        schema: pl.Schema | None = None,  # where the recipe adds to the stage's
    ) -> Mapped:
        """`settings` is what every task's result depends on, beside its own inputs."""
        stage, progress = self.stage, (lambda *_: None) if quiet else self.progress
        mapped = map_shards(
            tasks,
            schema or stage.schema,
            self.folder,
            self._salt(settings),
            pool or self.pool,
            progress,
            stage.hands_on,
            stage.incomplete,
        )
        self.reused_shards += mapped.reused
        return mapped


def _timed[T](call: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return call(), time.process_time() - started

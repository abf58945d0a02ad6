"""Building a stage: lock, look for a finished output, compute, check, commit."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import polars as pl

from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.llm.client import LanguageModels
from elmod_assets.recipe.profile import Profile
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.damage import discard, unit_of
from elmod_assets.store.files import file_digest, fingerprint, is_remote, keep_copy, publish, remove
from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.mapping import Mapped, Task, map_shards
from elmod_assets.store.pool import Pool
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.runs import running
from elmod_assets.store.shard import Damaged, Shard
from elmod_assets.store.stage import NO_SOURCE, STAGES, Catalog, Output, Stage

if TYPE_CHECKING:
    from elmod_assets.training.launch import Trainer

T = TypeVar("T")


class CheckFailed(ElmodError):
    def __init__(self, check: Check) -> None:
        super().__init__(check.description)
        self.check = check


@dataclass
class Builder:
    catalog: Catalog
    workers: int | None = None  # None: one per core
    llm: LanguageModels = field(default_factory=LanguageModels)
    trainer: Trainer | None = None  # None: a plain subprocess
    run_id: str | None = None
    report: Callable[[str], None] = lambda message: None

    @property
    def pool(self) -> Pool:
        return Pool(self.workers, self.catalog.home.deployment.ray)

    @contextmanager
    def running(self) -> Iterator[str]:
        """For work outside a Dagster run, so that `gc` and takedowns know of it. Yields its id."""
        with running(self.catalog.home, run_id := uuid.uuid4().hex):
            yield run_id

    def make(self, stage: Stage, source: str = NO_SOURCE, refresh: bool = False) -> tuple[Manifest, bool]:
        """The stage's output, and whether it had to be built. A damaged input is built again first."""
        repaired: set[Path] = set()
        with store_errors():
            while True:
                try:
                    return self._make(stage, source, refresh)
                except Damaged as error:
                    if error.shard.stem in repaired:
                        raise
                    repaired.add(error.shard.stem)
                    self.report(f"{error.shard.path} is damaged or missing, and is built again")
                    discard(self.catalog.home, error.shard)
                    name, of = unit_of(self.catalog.home, error.shard)
                    self.make(STAGES[name], of)

    def _make(self, stage: Stage, source: str, refresh: bool) -> tuple[Manifest, bool]:
        catalog, started = self.catalog, time.monotonic()
        source = source if stage.per_source else NO_SOURCE
        job = Job(self, stage, source, refresh)
        with catalog.home.lock(stage.lock or f"{stage.name}-{source}"):
            if stage.prepare:
                stage.prepare(job)
            catalog.reload()
            job.fingerprint = catalog.fingerprint(stage, source)
            if not (refresh and stage.pinned) and (finished := catalog.current(stage, source)):
                return finished, False
            job.say("started")
            output = stage.build(job)
            for check in output.checks:
                if check.gate and not check.passed:
                    raise CheckFailed(check)
            manifest = _commit(job, output, time.monotonic() - started)
            if (stage.name, source) in catalog.registry.damaged:
                with changing_registry(catalog.home) as registry:
                    registry.damaged.discard((stage.name, source))
        catalog.reload()
        return manifest, True


@dataclass
class Job:
    """All that a stage's build function may use."""

    builder: Builder
    stage: Stage
    source: str
    refresh: bool
    fingerprint: str = ""
    reused_shards: int = 0
    cpu_seconds: float = 0  # beside those of its shards
    _last_progress: float = field(default_factory=time.monotonic)

    @property
    def catalog(self) -> Catalog:
        return self.builder.catalog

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
        """Likewise, but in the store, where every worker can reach it."""
        return self.folder / "scratch" / self.fingerprint

    def run(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """On the workers, for work that makes no shard."""
        timed = self.builder.pool.run([partial(_timed, call) for call in calls])
        self.cpu_seconds += sum(seconds for _, seconds in timed)
        return [result for result, _ in timed]

    def input(self, stage: Stage) -> Manifest:
        return self.catalog.need(stage, self.source)

    def say(self, message: str) -> None:
        self.builder.report(f"{self.stage.name} {self.source}".strip() + f": {message}")

    def progress(self, done: int, total: int | None, unit: str = "shards") -> None:
        if done == total or time.monotonic() - self._last_progress > 5:
            self._last_progress = time.monotonic()
            self.say(f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}")

    def map(
        self,
        tasks: Sequence[Task],
        schema: pl.Schema,
        settings: Any = None,
        pool: Pool | None = None,
        quiet: bool = False,
    ) -> Mapped:
        """`settings` is what every task's result depends on, beside its own inputs."""
        salt = fingerprint(self.stage.name, self.stage.version, settings)
        progress = (lambda *_: None) if quiet else self.progress
        mapped = map_shards(tasks, schema, self.folder, salt, pool or self.builder.pool, progress)
        self.reused_shards += mapped.reused
        return mapped


def _timed(call: Callable[[], T]) -> tuple[T, float]:
    started = time.process_time()
    return call(), time.process_time() - started


def _store_file(path: Path, folder: Path) -> str:
    inside = sorted(path.iterdir()) if path.is_dir() else None
    name = (
        fingerprint([(f.name, file_digest(f)) for f in inside]) if inside else file_digest(path) + path.suffix
    )
    # In a bucket, a folder that is there may be half of an interrupted upload.
    if is_remote(folder) or not (folder / name).exists():
        publish(path, folder / name)
        keep_copy(path, folder / name)
    return name


def _listing(shards: list[Shard]) -> list[tuple[str, str]]:
    return [(shard.name, shard.digest) for shard in shards]


def _commit(job: Job, output: Output, seconds: float) -> Manifest:
    files = {name: _store_file(path, job.folder) for name, path in output.files.items()}
    inputs = [job.input(stage) for stage in job.stage.needs]
    content = fingerprint(_listing(output.shards), files, [manifest.digest for manifest in inputs])
    counts = total_counts(output.shards)
    manifest = Manifest(
        stage=job.stage.name,
        source=job.source or None,
        fingerprint=job.fingerprint,
        digest=output.digest or content,
        recipe=job.catalog.recipe_key,
        run_id=job.builder.run_id,
        finished=time.time(),
        seconds=seconds,
        inputs={manifest.stage: manifest.fingerprint for manifest in inputs},
        counts=counts | {"cpu_seconds": counts.get("cpu_seconds", 0) + job.cpu_seconds},
        shard_list=fingerprint(content, [shard.stem.name for shard in output.shards]) + ".shards.json",
        files=files,
        facts=output.facts | {"shards": len(output.shards), "reused_shards": job.reused_shards},
        checks=output.checks,
    )
    manifest.commit(job.folder, output.shards)
    for scratch in (job.scratch(), job.shared_scratch):
        remove(scratch)
    return manifest

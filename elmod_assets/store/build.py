"""Building a stage: lock, look for a finished output, compute, check, commit."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.store.builds import record_builds
from elmod_assets.store.damage import discard, unit_of
from elmod_assets.store.files import content_name, fingerprint, is_remote, keep_copy, publish, remove
from elmod_assets.store.job import Job, Spending, Trainer
from elmod_assets.store.manifest import Check, DamagedFile, Manifest, listing_name, total_counts
from elmod_assets.store.pool import Pool
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.runs import running
from elmod_assets.store.shard import Damaged, Shard
from elmod_assets.store.stage import NO_SOURCE, STAGES, Catalog, Output, Stage


class CheckFailed(ElmodError):
    def __init__(self, check: Check) -> None:
        super().__init__(check.description)
        self.check = check


@dataclass
class Builder:
    catalog: Catalog
    workers: int | None = None  # None: one per core
    spending: Spending = field(default_factory=Spending)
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
                    manifest, is_new = self._make(stage, source if stage.per_source else NO_SOURCE, refresh)
                    break
                except Damaged as error:
                    if isinstance(error, DamagedFile) or error.path in repaired:
                        raise
                    repaired.add(error.path)
                    self.report(f"{error.path} is damaged or missing, and is built again")
                    discard(self.catalog.home, error.path)
                    name, of = unit_of(self.catalog.home, error.path)
                    self.make(STAGES[name], of)
            if not self.catalog.is_variant:
                record_builds(self.catalog.home, self.catalog.recipe, [manifest])
        return manifest, is_new

    def _make(self, stage: Stage, source: str, refresh: bool) -> tuple[Manifest, bool]:
        catalog, started = self.catalog, time.monotonic()
        catalog.check_names()
        job = Job(
            catalog,
            stage,
            source,
            refresh,
            self.pool,
            self.spending,
            self.trainer,
            self.report,
            self.make,
            self.run_id,
        )
        with catalog.home.lock(f"{stage.name}-{source}"):
            if stage.prepare:
                stage.prepare(job)
            catalog.reload()
            job.fingerprint = catalog.fingerprint(stage, source)
            if not refresh and (finished := catalog.current(stage, source)):
                return finished, False
            job.say("started")
            output = stage.build(job)
            for check in output.checks:
                if check.gate and not check.passed:
                    raise CheckFailed(check)
            manifest = commit(job, output, time.monotonic() - started)
            if stage.finish:
                stage.finish(job)
            for scratch in (job.scratch(), job.shared_scratch):
                remove(scratch)
            if (stage.name, source) in catalog.registry.damaged:
                with changing_registry(catalog.home) as registry:
                    registry.damaged.discard((stage.name, source))
        catalog.reload()
        return manifest, True


def _store_file(path: Path, folder: Path) -> str:
    name = content_name(path)
    # In a bucket, a folder that is there may be half of an interrupted upload.
    if is_remote(folder) or not (path.is_dir() and (folder / name).exists()):
        publish(path, folder / name)
        keep_copy(path, folder / name)
    return name


def _listing(shards: list[Shard]) -> list[tuple[str, str]]:
    return [(shard.name, shard.digest) for shard in shards]


def commit(job: Job, output: Output, seconds: float) -> Manifest:
    assert isinstance(output.facts, job.stage.facts), "a stage returns the facts that it declares"
    files = {name: _store_file(path, job.folder) for name, path in output.files.items()}
    inputs = [job.catalog.need(stage, job.source) for stage in job.stage.needs]
    content = fingerprint(_listing(output.shards), files, list(map(job.stage.digest_of, inputs)))
    counts = total_counts(output.shards)
    manifest = Manifest(
        stage=job.stage.name,
        source=job.source or None,
        fingerprint=job.fingerprint,
        digest=output.digest or content,
        recipe=job.catalog.recipe_key,
        run_id=job.run_id,
        finished=time.time(),
        seconds=seconds,
        inputs={manifest.stage: manifest.fingerprint for manifest in inputs},
        input_digests={manifest.stage: manifest.digest for manifest in inputs},
        method=job.method,
        counts=counts | {"cpu_seconds": counts.get("cpu_seconds", 0) + job.cpu_seconds},
        shard_list=listing_name(output.shards),
        files=files,
        facts=output.facts.model_dump(mode="json")
        | {
            "stages": list(output.steps or job.stage.steps),
            "shards": len(output.shards),
            "reused_shards": job.reused_shards,
        },
        checks=output.checks,
    )
    manifest.commit(job.folder, output.shards)
    return manifest

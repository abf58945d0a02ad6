"""Storing a run's milestones as they appear, so that they can be used while it goes on."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event

from elmod_assets.model.plan import WEIGHTS, Plan, Progress, checkpoints_in
from elmod_assets.store.build import commit
from elmod_assets.store.files import fingerprint
from elmod_assets.store.job import Job
from elmod_assets.store.stage import Output
from elmod_assets.tokens.kept import name_of
from elmod_assets.training.outputs import CheckpointFacts, facts_of, files_of, read_metrics

_SECONDS_BETWEEN_LOOKS = 2


def _store_new(job: Job, plan: Plan) -> None:
    """Commits each of the run's checkpoints that has weights, except the last step's."""
    for checkpoint in checkpoints_in(Path(plan.folder)):
        if not (checkpoint / WEIGHTS).exists():
            continue
        step = Progress.read(checkpoint).steps
        if step >= plan.last_step:
            continue
        files = files_of(plan, checkpoint)
        rows = read_metrics(files["metrics"])
        facts = CheckpointFacts(**facts_of(plan, rows), milestone_of=job.fingerprint)
        seconds = len(rows) * plan.tokens_per_step / facts.tokens_per_second
        milestone_job = replace(job, fingerprint=fingerprint(job.fingerprint, step))
        milestone = commit(milestone_job, Output(files=files, facts=facts), seconds)
        job.say(f"kept milestone {name_of(milestone)}")
        (checkpoint / WEIGHTS).unlink()  # now the trainer may prune it


@contextmanager
def storing_milestones(job: Job, plan: Plan) -> Iterator[None]:
    """Stores milestones in a background thread. One that fails stays in the run's folder for another try."""
    ended = Event()

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            _store_new(job, plan)

    with ThreadPoolExecutor(1) as watcher:
        watching = watcher.submit(watch)
        try:
            yield
        finally:
            ended.set()
            if error := watching.exception():
                job.say(f"a milestone could not be stored while training went on: {error}")
            _store_new(job, plan)

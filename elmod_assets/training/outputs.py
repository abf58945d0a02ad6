"""What is stored of a checkpoint: its files, and the facts of the run up to it."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from elmod_assets.model.plan import METRICS, STATE, WEIGHTS, Plan, Progress
from elmod_assets.model.shape import Shape
from elmod_assets.model.stream import Steps
from elmod_assets.store.files import remove
from elmod_assets.store.stage import Facts

Row = dict[str, Any]


class CheckpointFacts(Facts):
    shape: Shape
    parameters: int
    steps: Steps  # of its whole phase, also for a milestone
    steps_before: int
    last_step: int
    tokens: int
    loss: float
    tokens_per_second: float
    utilization: float
    tensorboard: str  # a folder
    held_out_losses: dict[str, float] = {}  # by source
    milestone_of: str | None = None  # the fingerprint of the base checkpoint that its run ends in


def read_metrics(path: Path) -> list[Row]:
    """Returns a row for each step. It skips a last line that the trainer is still writing."""
    return [json.loads(line) for line in path.read_text("utf-8").split("\n")[:-1]]


def mean(rows: list[Row], name: str) -> float:
    return sum(row[name] for row in rows) / len(rows)


def facts_of(plan: Plan, rows: list[Row]) -> dict[str, Any]:
    """Returns the fields of `CheckpointFacts` for a checkpoint with these metrics."""
    return {
        "shape": vars(plan.shape),
        "parameters": plan.shape.parameters,
        "steps": vars(plan.steps),
        "steps_before": plan.steps_before,
        "last_step": rows[-1]["step"],
        "tokens": rows[-1]["tokens"],
        "loss": mean(rows[-max(1, len(rows) // 10) :], "loss"),
        "tokens_per_second": len(rows) / sum(1 / row["tokens_per_second"] for row in rows),
        "utilization": mean(rows, "utilization"),
        "tensorboard": plan.tensorboard,
        "held_out_losses": rows[-1].get("held_out", {}),
    }


def _link(file: Path, folder: Path) -> None:
    try:
        os.link(file, folder / file.name)
    except OSError:  # a file system without hard links
        shutil.copy(file, folder)


def files_of(plan: Plan, checkpoint: Path) -> dict[str, Path]:
    """Returns the files to commit for a checkpoint.

    They are hard links. A commit moves them away, so a kill midway takes nothing from the run.
    """
    folder = Path(plan.folder, "to-commit")
    remove(folder)
    (folder / STATE).mkdir(parents=True)
    for file in checkpoint.iterdir():
        _link(file, folder if file.name == WEIGHTS else folder / STATE)
    lines = Path(plan.folder, METRICS).read_bytes().splitlines(keepends=True)
    steps = Progress.read(checkpoint).steps - plan.steps_before
    (folder / METRICS).write_bytes(b"".join(lines[:steps]))
    return {"weights": folder / WEIGHTS, "metrics": folder / METRICS, STATE: folder / STATE}

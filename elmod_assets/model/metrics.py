"""Telling how training goes: a line of JSON for each step, TensorBoard, and Dagster Pipes."""

import json
import os
import time
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from elmod_assets.model.plan import METRICS, Plan

_REPORT_SECONDS = 5
_SCALARS = ("loss", "lr", "gradient_norm", "tokens_per_second", "utilization")


def describe(row: dict[str, Any]) -> str:
    """Returns a step's metrics as a line of progress."""
    line = (
        f"step {row['step']:,} of {row['last_step']:,}, loss {row['loss']:.3f}, "
        f"{row['tokens_per_second']:,.0f} tokens/s"
    )
    if row["utilization"]:
        line += f", {row['utilization']:.0%} of the GPUs' peak"
    if held_out := row.get("held_out"):
        line += "; held out: " + ", ".join(f"{source} {loss:.3f}" for source, loss in held_out.items())
    return line


class Metrics(ExitStack):
    """Writes each step's metrics to the run's file and to TensorBoard, and reports them now and then."""

    def __init__(self, plan: Plan, resumed_at: int) -> None:
        super().__init__()
        path = Path(plan.folder, METRICS)
        self._file = self.enter_context(path.open("a", encoding="utf-8", buffering=1))
        # Steps after the last checkpoint are about to be repeated, so their lines go.
        with path.open("rb") as earlier:
            kept_lines = islice(earlier, resumed_at - plan.steps_before)
            self._file.truncate(sum(map(len, kept_lines)))
        self._board: Any = None
        self._pipes: Any = None
        self._reported = 0.0
        if plan.tensorboard and find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._board = self.enter_context(SummaryWriter(plan.tensorboard, purge_step=resumed_at + 1))
        if "DAGSTER_PIPES_CONTEXT" in os.environ and find_spec("dagster_pipes"):
            from dagster_pipes import open_dagster_pipes

            self._pipes = self.enter_context(open_dagster_pipes())

    def add(self, row: dict[str, Any]) -> None:
        self._file.write(json.dumps(row) + "\n")
        if self._board:
            scalars = {name: row[name] for name in _SCALARS}
            scalars |= {f"held_out/{source}": loss for source, loss in row.get("held_out", {}).items()}
            for name, value in scalars.items():
                self._board.add_scalar(name, value, row["step"])
        is_due = time.monotonic() - self._reported > _REPORT_SECONDS
        if is_due or "held_out" in row or row["step"] == row["last_step"]:
            self._reported = time.monotonic()
            print(describe(row), flush=True)  # this also ends a trainer whose launcher has died
            if self._pipes:
                self._pipes.log.info(describe(row))

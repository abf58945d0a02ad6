"""Telling how training goes: a line of JSON for each step, TensorBoard, and Dagster Pipes."""

import json
import os
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from elmod_assets.model.plan import METRICS, Plan

_REPORT_SECONDS = 5


def describe(row: dict[str, Any]) -> str:
    line = (
        f"step {row['step']:,} of {row['last_step']:,}, loss {row['loss']:.3f}, "
        f"{row['tokens_per_second']:,.0f} tokens/s"
    )
    return line + (f", {row['utilization']:.0%} of the GPUs' peak" if row["utilization"] else "")


class Metrics(ExitStack):
    def __init__(self, plan: Plan, resumed_at: int) -> None:
        super().__init__()
        path = Path(plan.folder, METRICS)
        # Steps after the last checkpoint are about to be repeated.
        lines = path.read_text("utf-8").splitlines(keepends=True) if path.exists() else []
        self._file = self.enter_context(path.open("w", encoding="utf-8", buffering=1))
        self._file.writelines(lines[: resumed_at - plan.steps_before])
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
        for name in (
            ("loss", "lr", "gradient_norm", "tokens_per_second", "utilization") if self._board else ()
        ):
            self._board.add_scalar(name, row[name], row["step"])
        if time.monotonic() - self._reported > _REPORT_SECONDS or row["step"] == row["last_step"]:
            self._reported = time.monotonic()
            print(describe(row), flush=True)  # this also ends a trainer whose launcher has died
            if self._pipes:
                self._pipes.log.info(describe(row))

"""Starting the training processes, and waiting for them."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import FAILURE, Plan
from elmod_assets.recipe.learning import Training

_MODULE = "elmod_assets.model.train"


class Trainer(Protocol):
    def __call__(self, command: list[str], log: Path) -> int:
        """Runs the command to its end, and returns its exit status."""


def run(
    command: list[str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    tick: Callable[[], None] = lambda: None,
) -> int:
    with log.open("ab") as output:
        try:
            process = subprocess.Popen(
                command, stdout=output, stderr=output, env={**os.environ, **(environment or {})}
            )
        except OSError as error:
            raise ElmodError(
                f"{command[0]} cannot be started ({error.strerror}); check training.launch_prefix."
            ) from None
        try:
            while True:
                try:
                    return process.wait(1)
                except subprocess.TimeoutExpired:
                    tick()
        finally:
            process.terminate()
            process.wait()


def _gpus() -> int:
    if not Path("/dev/nvidiactl").exists():  # spares importing torch
        return 0
    import torch

    return torch.cuda.device_count()


def command_for(plan_file: Path, settings: Training) -> list[str]:
    elsewhere = settings.launch_prefix or settings.torchrun_options
    processes = settings.processes or ("gpu" if elsewhere else max(1, _gpus()))
    # One process needs no rendezvous, and so opens no port.
    if processes == 1 and not elsewhere:
        return [sys.executable, "-m", _MODULE, str(plan_file)]
    options = settings.torchrun_options or ["--standalone", "--local-addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", *options]
    return [*settings.launch_prefix, *torchrun, "-m", _MODULE, str(plan_file)]


def launch(plan: Plan, settings: Training, trainer: Trainer | None) -> None:
    failure, log = Path(plan.folder, FAILURE), Path(plan.folder, "log.txt")
    failure.unlink(missing_ok=True)
    if status := (trainer or run)(command_for(plan.write(), settings), log):
        died = f"Training ended with status {status}; read {log}, then run again to go on from the last checkpoint."
        raise ElmodError(failure.read_text("utf-8") if failure.exists() else died)

"""Starting the training processes, and waiting for them."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import FAILURE, Plan
from elmod_assets.recipe.learning import Training
from elmod_assets.store.job import Trainer

_MODULE = "elmod_assets.model.train"


def run(
    command: list[str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    echo: Callable[[str], None] | None = None,
) -> int:
    """`echo` gets the lines that tell of progress."""
    try:
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **(environment or {})},
            errors="replace",
        )
    except OSError as error:
        raise ElmodError(
            f"{command[0]} cannot be started ({error.strerror}); check training.launch_prefix."
        ) from None
    with process, log.open("a", encoding="utf-8", buffering=1) as output:
        try:
            for line in process.stdout or ():
                output.write(line)
                if echo and line.startswith("step "):
                    echo(line.rstrip())
            return process.wait()
        finally:
            process.terminate()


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
        died = (
            f"Training ended with status {status}; read {log}, then run again to go on from the last "
            "checkpoint."
        )
        raise ElmodError(failure.read_text("utf-8") if failure.exists() else died)

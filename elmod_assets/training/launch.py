"""Starting the training processes, and waiting for them."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from elmod_assets.errors import ElmodError
from elmod_assets.model.plan import FAILURE, STOP, Plan, Progress, checkpoints_in
from elmod_assets.recipe.learning import Training
from elmod_assets.store.job import Trainer

_MODULE = "elmod_assets.model.train"


@contextmanager
def _on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """Runs `action` at the first SIGTERM. A second one has its usual effect."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.getsignal(signal.SIGTERM)

    def handle(*_: object) -> None:
        signal.signal(signal.SIGTERM, usual)
        action()

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def run(
    command: list[str],
    log: Path,
    environment: Mapping[str, str] | None = None,
    echo: Callable[[str], None] | None = None,
) -> int:
    """Runs the trainer, and returns its exit status. Its output goes to the log, and its progress to `echo`.

    On an interrupt a file asks the trainer to stop, since `srun` answers a SIGTERM by killing its tasks.
    """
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
    ask_to_stop = log.with_name(STOP).touch
    with process, log.open("a", encoding="utf-8", buffering=1) as output, _on_sigterm(ask_to_stop):
        try:
            for line in process.stdout or ():
                output.write(line)
                if echo and line.startswith(("step ", "Training on ")):
                    echo(line.rstrip())
        except BaseException:
            ask_to_stop()
            output.writelines(process.stdout or ())
            raise
        return process.wait()


def command_for(plan_file: Path, settings: Training) -> list[str]:
    """Returns the trainer's command. On one machine it needs no torchrun, since it starts its own ranks."""
    torchrun = []
    if settings.torchrun_options:
        processes = settings.processes or (1 if settings.device == "cpu" else "gpu")
        torchrun = [
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={processes}",
            *settings.torchrun_options,
        ]
    return [*settings.launch_prefix, sys.executable, *torchrun, "-m", _MODULE, str(plan_file)]


def launch(plan: Plan, settings: Training, trainer: Trainer | None) -> Path:
    """Trains to the end of the plan, and returns the checkpoint of the last step."""
    folder = Path(plan.folder)
    failure = folder / FAILURE
    log = folder / "log.txt"
    for leftover in (failure, folder / STOP):
        leftover.unlink(missing_ok=True)
    status = (trainer or run)(command_for(plan.write(), settings), log)
    if status and failure.exists():
        raise ElmodError(failure.read_text("utf-8"))
    if status:
        raise ElmodError(
            f"Training ended with status {status}; read {log}, then run again to go on from the last "
            "checkpoint."
        )
    last = checkpoints_in(folder)[-1]
    steps = Progress.read(last).steps
    if steps < plan.last_step:
        raise ElmodError(
            f"Training was stopped, and saved at step {steps:,} of {plan.last_step:,}; run again to go on."
        )
    return last

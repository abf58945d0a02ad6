"""A subprocess for the runtimes, which write to the terminal, hold on to memory, and can crash."""

import os
from pathlib import Path
from typing import Any

from elmod_assets.store.processes import SingleWorker

_PROCESS = SingleWorker()


def _logged(log: Path, step: str, *arguments: Any) -> Any:
    """Runs in the subprocess, and sends its standard output and error to the log."""
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    from elmod_assets.export import agreement

    return getattr(agreement, step)(*arguments)


def in_subprocess(log: Path, step: str, *arguments: Any) -> Any:
    """Calls `agreement.write` or `agreement.check`, as `step` says, in the subprocess."""
    return _PROCESS.call(_logged, log, step, *arguments)

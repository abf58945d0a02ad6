"""A process for the runtimes. They write to the terminal, hold on to memory, and can crash on a bad file."""

import os
from pathlib import Path
from typing import Any

from elmod_assets.store.processes import Apart

_PROCESS = Apart()


def _logged(log: Path, step: str, *arguments: Any) -> Any:
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    from elmod_assets.export import agreement

    return getattr(agreement, step)(*arguments)


def apart(log: Path, step: str, *arguments: Any) -> Any:
    """Calls `write` or `check` of `agreement` there."""
    return _PROCESS.call(_logged, log, step, *arguments)

"""A process for the runtimes. They write to the terminal, hold on to memory, and can crash on a bad file."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import loky

from elmod_assets.store.pool import exit_with

_IDLE_SECONDS = 5


@cache
def _executor() -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, initializer=exit_with, initargs=(os.getpid(),))


def _logged(log: Path, step: str, *arguments: Any) -> Any:
    with log.open("ab") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    from elmod_assets.export import agreement

    return getattr(agreement, step)(*arguments)


def apart(log: Path, step: str, *arguments: Any) -> Any:
    """Calls `write` or `check` of `agreement` there."""
    try:
        return _executor().submit(_logged, log, step, *arguments).result()
    except loky.BrokenProcessPool:
        _executor.cache_clear()
        raise RuntimeError("its process crashed, or ran out of memory") from None

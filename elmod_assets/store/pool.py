"""The processes that shards are computed in."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import loky

from elmod_assets.errors import ElmodError

T = TypeVar("T")
# Shards are the unit of parallelism. Threads inside a worker would only compete for its core.
_ONE_THREAD = dict.fromkeys(
    ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1"
)


def exit_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@dataclass(frozen=True)
class Pool:
    workers: int | None = None  # None: one per core. 1: in this process.

    def run(self, calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T]]:
        """Yields each call's position and result as it finishes."""
        workers = self.workers or loky.cpu_count()
        if workers == 1 or len(calls) <= 1:
            yield from ((position, call()) for position, call in enumerate(calls))
            return
        # Workers outlive a stage, so that each imports the libraries once per run.
        executor = loky.get_reusable_executor(
            workers, timeout=60, env=_ONE_THREAD, initializer=exit_with, initargs=(os.getpid(),)
        )
        waiting = enumerate(calls)
        running: dict[Future[T], int] = {}
        try:
            while True:
                for position, call in islice(waiting, 2 * workers - len(running)):
                    running[executor.submit(call)] = position
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
        except loky.BrokenProcessPool:
            raise ElmodError(
                "A worker process died, most often for lack of memory; finished shards are kept, "
                "so run again with fewer --workers."
            ) from None
        finally:
            if running:
                executor.shutdown(wait=True, kill_workers=True)

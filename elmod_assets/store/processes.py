"""Worker processes on this machine. The death of one is traced to the call that it was at."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import loky

from elmod_assets.collector import collect_less_often

# Shards are the unit of parallelism. Threads inside a worker would only compete for its core.
ONE_THREAD = dict.fromkeys(
    ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1"
)


class Crashed(Exception):
    """The process of a call died, and not for the first time."""


def _start_worker(parent: int) -> None:
    """Makes the worker end when its parent does."""
    collect_less_often()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _options(environment: dict[str, str]) -> dict[str, Any]:
    # loky restarts a worker that has grown by 300 MB, as one does that imports a large library.
    environment = environment | {"LOKY_MAX_MEMORY_LEAK_SIZE": "4e9"}
    return {"initializer": _start_worker, "initargs": (os.getpid(),), "env": environment}


def run[T](calls: Sequence[Callable[[], T]], workers: int) -> Iterator[tuple[int, T | Crashed]]:
    """One worker's death ends all calls under way. Each of those is then tried again by itself."""
    waiting, suspects = deque(range(len(calls))), deque[int]()
    while waiting or suspects:
        # Workers outlive a stage, so that each imports the libraries once per run.
        executor = loky.get_reusable_executor(workers, timeout=60, **_options(ONE_THREAD))
        alone, running = bool(suspects), dict[Future[T], int]()
        queue = deque([suspects.popleft()]) if alone else waiting
        try:
            while queue or running:
                while queue and len(running) < 2 * workers:
                    running[executor.submit(calls[queue[0]])] = queue[0]
                    queue.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    result = future.result()
                    yield running.pop(future), result
        except loky.BrokenProcessPool:
            if alone:
                yield from ((position, Crashed()) for position in (*running.values(), *queue))
            else:
                suspects.extend(running.values())
        finally:
            if running:
                executor.shutdown(wait=True, kill_workers=True)


class SingleWorker:
    """One more process, for calls that may crash it. It ends when it has been idle for a while."""

    def __init__(self) -> None:
        self._executor: loky.ProcessPoolExecutor | None = None

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        for _ in range(2):  # it may have been killed from outside
            self._executor = self._executor or loky.ProcessPoolExecutor(1, timeout=5, **_options({}))
            future = None
            try:
                future = self._executor.submit(function, *arguments)
                return future.result()
            except loky.BrokenProcessPool:
                self._executor = None
            finally:
                if self._executor and future and not future.done():  # the caller was interrupted
                    self._executor.shutdown(kill_workers=True)
                    self._executor = None
        raise Crashed("its process crashed, or ran out of memory")


_ONE_PROCESS = SingleWorker()


def run_in_one[T](calls: Sequence[Callable[[], T]]) -> Iterator[tuple[int, T | Crashed]]:
    """Runs them one after the other, in a process that is not held to one thread."""
    for position, call in enumerate(calls):
        try:
            yield position, _ONE_PROCESS.call(call)
        except Crashed as crash:
            yield position, crash

"""Calling the functions of one module in a subprocess, to keep a crash or a large import out of this one.

Unlike a worker, it loads nothing but that module, and a call costs only a round trip over a socket.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any

from elmod_assets.errors import ElmodError

_ATTEMPTS = 2  # the process may have been killed from outside
# glibc would give what a call frees back to the system and take it again, which slows parsing by half.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(16 << 20), "MALLOC_MMAP_THRESHOLD_": str(4 << 20)}


class SubprocessCrashed(ElmodError):
    """A call ended the subprocess each time that it was tried."""


class Subprocess:
    """Starts at the first call, and again after a crash. It ends when its parent does."""

    def __init__(self, module: str) -> None:
        self._module = module
        self.cpu_seconds = 0.0  # that its calls have taken
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock = threading.Lock()
        atexit.register(self._stop)

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Returns what the function returns in the subprocess, or raises what it raises."""
        with self._lock:
            result, error, seconds = self._ask((function, arguments))
            self.cpu_seconds += seconds
        if error:
            raise error
        return result

    def _ask(self, request: object) -> Any:
        for _ in range(_ATTEMPTS):
            try:
                connection = self._running[1] if self._running else self._start()
                connection.send(request)
                return connection.recv()
            except EOFError, OSError:
                self._stop()
            except BaseException:  # such as Ctrl-C; the next call must not get this one's reply
                self._stop()
                raise
        raise SubprocessCrashed(f"The process for {self._module} died twice; check the free memory.")

    def _start(self) -> Connection:
        """Waits until the process is ready, so that no call is blamed if it cannot start."""
        try:
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, self._module, str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    env=os.environ | _KEEP_FREED_MEMORY | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
            self._running = process, ours
            ours.recv()
        except (EOFError, OSError) as error:
            cause = str(error) or "it ended at once"
            raise ElmodError(
                f"The process for {self._module} did not start ({cause}); check the free memory."
            ) from None
        return ours

    def _stop(self) -> None:
        if self._running:
            process, connection = self._running
            self._running = None
            connection.close()
            process.kill()
            process.wait()


@cache
def subprocess_for(module: str) -> Subprocess:
    """Returns the subprocess that all callers in this process share for that module."""
    return Subprocess(module)


os.register_at_fork(after_in_child=subprocess_for.cache_clear)


def _serve(module: str, connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    import_module(module)
    connection.send("ready")
    while True:
        started = time.process_time()
        function, arguments = connection.recv()
        result, error = None, None
        try:
            result = function(*arguments)
        except MemoryError:
            raise  # which counts as a crash
        except Exception as raised:
            error = raised
        connection.send((result, error, time.process_time() - started))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # the parent has ended
        _serve(sys.argv[1], Connection(int(sys.argv[2])))

"""Which runs are at work in a home. Each holds a lock, which the system frees if it dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import Timeout

from elmod_assets.store.home import Home

ADMISSION = "admission"  # whoever holds this lock keeps new runs waiting


def _marker(home: Home, run_id: str) -> Path:
    return home.path / "locks" / f"{run_id}.running"


@contextmanager
def running(home: Home, run_id: str) -> Iterator[None]:
    lock = home.lock(f"run-{run_id}")
    with home.lock(ADMISSION):
        lock.acquire()
        _marker(home, run_id).touch()
    try:
        yield
    finally:
        _marker(home, run_id).unlink()
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _is_alive(home: Home, run_id: str) -> bool:
    try:
        with home.lock(f"run-{run_id}").acquire(timeout=0):
            return False
    except Timeout:
        return True


def live_runs(home: Home) -> list[str]:
    return [path.stem for path in home.path.glob("locks/*.running") if _is_alive(home, path.stem)]


def dead_runs(home: Home) -> Iterator[str]:
    """Yields the ids of runs that were killed, and forgets each once it has been yielded."""
    for path in home.path.glob("locks/*.running"):
        if not _is_alive(home, path.stem) and path.exists():
            yield path.stem
            path.unlink(missing_ok=True)

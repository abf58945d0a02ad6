"""CPU time and peak memory, with those of the workers."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import loky
import psutil


def peak_of(pid: int) -> int:
    """ru_maxrss would count the parent's memory too."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def _measured(function, *arguments):
    result, own = function(*arguments), psutil.Process()
    peak = max(peak_of(process.pid) for process in (own, *own.children(recursive=True)))
    peak = max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)  # those that have ended
    loky.get_reusable_executor().shutdown()
    return result, peak


def in_own_process(function, *arguments):
    """Its result, and the peak in MB of the largest process at work, with mapped files. Needs Linux."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measured, function, *arguments).result()


def cpu_seconds() -> float:
    """Of this process and all that it has started."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))

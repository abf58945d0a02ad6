"""Python's garbage collector, in the processes that ELMOD starts."""

import atexit
import gc
import sys


def _skip_the_last_collection() -> None:
    if "torch" not in sys.modules:  # its extensions would report their objects as leaked
        gc.freeze()


def collect_less_often() -> None:
    """The large libraries make a million objects. Going through them costs a second, most of it at exit."""
    gc.set_threshold(50_000)
    atexit.register(_skip_the_last_collection)

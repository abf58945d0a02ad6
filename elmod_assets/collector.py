"""Python's garbage collector, in the processes that ELMOD starts."""

import atexit
import gc


def collect_less_often() -> None:
    """The large libraries make a million objects. Going through them costs a second, most of it at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)

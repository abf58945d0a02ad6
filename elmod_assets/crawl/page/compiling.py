"""How Numba compiles this package's loops. The code is cached, so only a machine's first run waits for it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash
from numba import njit
from numba.extending import register_jitable

_SOURCES = xxhash.xxh32_hexdigest(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function that Python calls.

    Numba notices a change only in the function's own file, but compiles in constants and subroutines from
    others. The cache is found by the function's name, so the name gets a digest of all the sources.
    """
    function.__qualname__ += f"_{_SOURCES}"
    return njit(cache=True, no_cfunc_wrapper=True, error_model="numpy")(function)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function that kernels call. It makes no arrays, so it need not count references to them."""
    return register_jitable(_nrt=False, no_cfunc_wrapper=True, error_model="numpy")(function)

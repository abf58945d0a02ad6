"""How Numba compiles this package's loops. The code is cached, so only a machine's first run waits for it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash
from numba import njit
from numba.extending import register_jitable

_SOURCE_FILES = sorted(Path(__file__).parent.glob("*.py"))
_SOURCE_DIGEST = xxhash.xxh32_hexdigest(b"".join(path.read_bytes() for path in _SOURCE_FILES))
_OPTIONS = {"no_cfunc_wrapper": True, "error_model": "numpy"}


def _compile[Function: Callable[..., Any]](function: Function, boundscheck: bool) -> Function:
    # Numba notices a change only in the function's own file, but compiles in constants and subroutines from
    # others. The cache is found by the function's name, so the name gets a digest of all the sources.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    return njit(cache=True, boundscheck=boundscheck, **_OPTIONS)(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function that Python calls. A wrong index raises IndexError, so no page can crash it."""
    return _compile(function, boundscheck=True)


def unchecked_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but without bounds checks. It is for loops whose indexes a page's content cannot set."""
    return _compile(function, boundscheck=False)


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiles a function that kernels call. It makes no arrays, so it need not count references to them."""
    return register_jitable(_nrt=False, boundscheck=True, **_OPTIONS)(function)

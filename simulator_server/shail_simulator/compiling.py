"""How this package uses Numba, and the arrays that its compiled loops run fastest on."""

from collections.abc import Callable
from math import prod
from typing import Any, cast

import numba
import numpy as np

from shail_protocol.episodes import Floats

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # No arrays are made in compiled code. Counting references to them would cost an atomic
    # operation for each row that a loop takes, which is more than a short loop itself.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_CACHE_LINE = 64


def compiled[Function: Callable[..., Any]](
    function: Function, signature: Any = None, **options: bool
) -> Function:
    """Compile with Numba, and keep the result on disk if some folder is writable."""
    compiler = {**_OPTIONS, **options}
    try:
        return cast(Function, numba.njit(signature, cache=True, **compiler)(function))
    except RuntimeError:
        return cast(Function, numba.njit(signature, **compiler)(function))


def compiled_step[Function: Callable[..., Any]](function: Function) -> Function:
    """A domain's step, which the rollout kernel calls through a pointer."""
    return compiled(function, no_cfunc_wrapper=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of compiled functions, which Python never calls."""
    options = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


def aligned(*shape: int) -> Floats:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = prod(shape)
    room = np.empty(size + _CACHE_LINE // 8)
    first = -room.ctypes.data % _CACHE_LINE // 8
    return room[first : first + size].reshape(shape)

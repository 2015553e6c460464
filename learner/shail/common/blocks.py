"""Work on a tall array a block of rows at a time, so that no step needs a copy of it all."""

from collections.abc import Callable, Iterator

import numpy as np

from shail_protocol.episodes import Floats

_NUMBERS_AT_ONCE = 2**21


def blocks_of(rows: Floats, width: int) -> Iterator[Floats]:
    """`width` is the most numbers that the work makes of one row."""
    size = max(_NUMBERS_AT_ONCE // max(width, 1), 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def by_blocks(function: Callable[[Floats], Floats], rows: Floats, width: int) -> Floats:
    """function(rows), for a function that treats each row by itself."""
    if len(rows) * width <= _NUMBERS_AT_ONCE:
        return np.ascontiguousarray(function(rows))
    result, done = np.empty((len(rows), *function(rows[:1]).shape[1:])), 0
    for block in blocks_of(rows, width):
        result[done : done + len(block)] = function(block)
        done += len(block)
    return result

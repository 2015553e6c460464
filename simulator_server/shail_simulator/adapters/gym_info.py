"""The numbers in a Gymnasium environment's `info`, which become signals."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

import numpy as np

from shail_simulator.adapters.gym_spaces import Path

VAST = 1e200
"""Stands for NaN and infinity, which the protocol forbids. Only a reward that uses it fails."""


def numbers_in(info: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, float]]:
    """Each single number in an `info`, with its path."""
    for key, value in info.items():
        if isinstance(value, Mapping) and len(path) < 8:
            yield from numbers_in(value, (*path, key))
        elif isinstance(value, int | float | np.number | np.bool_) or (
            isinstance(value, np.ndarray) and value.shape == () and value.dtype.kind in "biuf"
        ):
            yield (*path, key), float(value)


def look_up(info: Any, path: Path) -> Any:
    """The number at these keys, or 0 at a step that has none."""
    for key in path:
        if not isinstance(info, Mapping) or key not in info:
            return 0.0
        info = info[key]
    if isinstance(info, int | float) and isfinite(info):
        return info
    return np.nan_to_num(np.asarray(info, np.float64), nan=VAST, posinf=VAST, neginf=-VAST)

"""Gymnasium's observations as features, and the numbers in its `info` as signals."""

from collections.abc import Callable, Iterator, Mapping
from math import isfinite, prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from shail_protocol.environment import Feature
from shail_protocol.errors import LimitError, ShailError

MOST_INPUTS = 10_000
"""Features, with each category counted as one."""

VAST = 1e200
"""Stands for NaN and infinity, which the protocol forbids. Only a reward that uses it fails."""

type Path = tuple[Any, ...]
"""The keys that lead to a number in a nested `info`."""


def features_of(space: Space[Any]) -> tuple[Feature, ...]:
    """obs0, obs1, ... in the order of the space. A discrete part is one categorical feature."""
    leaves = list(_leaves(space))
    if (inputs := sum(map(spaces.flatdim, leaves))) > MOST_INPUTS:
        raise LimitError(
            f"The observations make {inputs:,} inputs, over the limit of {MOST_INPUTS:,}. "
            "Wrap the environment so that it gives fewer."
        )
    fields = (field for leaf in leaves for field in _fields(leaf))
    return tuple(Feature(f"obs{index}", **field) for index, field in enumerate(fields))


def flattener(space: Space[Any]) -> Callable[[Any], Any] | None:
    """What turns an observation into a row of features, or None if it already is one."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return None
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    flatteners = [(key, flattener(part) or np.ravel) for key, part in parts]
    return lambda found: np.concatenate([flatten(found[key]) for key, flatten in flatteners])


def _leaves(space: Space[Any]) -> Iterator[Space[Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _leaves(part)
    elif isinstance(
        space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    ):
        yield space
    else:
        raise ShailError(
            f"Observations of the kind {type(space).__name__} are no fixed list of numbers. "
            "Wrap the environment so that it gives Box, Discrete, Tuple or Dict."
        )


def _fields(leaf: Space[Any]) -> list[dict[str, Any]]:
    """The keywords of each `Feature` that this space makes."""
    if isinstance(leaf, spaces.Box):
        bounds = zip(leaf.low.ravel().tolist(), leaf.high.ravel().tolist(), strict=True)
        return [{"low": _bound(low), "high": _bound(high)} for low, high in bounds]
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        counts = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        ranges = map(range, np.ravel(leaf.start), np.ravel(leaf.start + counts), strict=True)
        return [{"kind": "CATEGORICAL", "categories": tuple(map(str, found))} for found in ranges]
    return [{"kind": "BINARY"}] * prod(leaf.shape or ())


def _bound(value: float) -> float | None:
    return float(value) if abs(value) < 1e30 else None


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

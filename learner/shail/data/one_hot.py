"""Categories and choices as people encode them for a network: a flag for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import ActionPart
from shail_protocol.environment import Feature

type Column = Feature | ActionPart


def one_hot_width(columns: Sequence[Column]) -> int:
    return sum(len(_values_of(column)) or 1 for column in columns)


def from_one_hot(array: NDArray[Any], columns: Sequence[Column]) -> NDArray[Any]:
    """(..., columns), if the last axis is laid out as `gymnasium.spaces.flatten` does it.

    Any other array, such as one of probabilities, comes back as it is.
    """
    width = one_hot_width(columns)
    if array.dtype.kind not in "biuf" or array.shape[-1:] != (width,) or width == len(columns):
        return array
    plain, start = np.empty((*array.shape[:-1], len(columns))), 0
    for at, values in enumerate(map(_values_of, columns)):
        own = array[..., start : (start := start + (len(values) or 1))]
        if not len(values):
            plain[..., at] = own[..., 0]
        elif (np.count_nonzero(own, axis=-1) == 1).all() and (own.max(axis=-1) == 1).all():
            plain[..., at] = values[own.argmax(axis=-1)]
        else:
            return array
    return plain


def _values_of(column: Column) -> NDArray[Any]:
    return column.values if isinstance(column, ActionPart) else np.array([*column.codes.values()])

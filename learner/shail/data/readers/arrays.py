"""A single NumPy array in an `.npy` file: a table with no header, or one for each episode."""

from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, episode_starts
from shail.data.one_hot import from_one_hot, one_hot_width
from shail.data.origins import Origins
from shail.data.readers.blocks import ROWS_AT_ONCE, Block, Cells, cell_of
from shail.data.readers.frames import read_blocks
from shail.data.readers.limits import decoding, no_steps, require_within_limits
from shail.data.readers.tables import Reading
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError


def read_npy(path: Path, reading: Reading) -> Demonstrations:
    array = _mapped(path)
    fields = list(array.dtype.names or ())
    steps = array.shape if fields else array.shape[:-1]
    if len(steps) not in (1, 2):
        raise ShailError(
            f"{path} has shape {array.shape}. Give a row for each step, with its features and then "
            "its action, or save both with numpy.savez(file, obs=..., actions=...)."
        )
    require_within_limits(path, prod(steps), array.size, columns=array.size // prod(steps))
    table = array.reshape(prod(steps), *array.shape[len(steps) :])
    if not fields:
        table = _without_one_hot(table, reading.matcher.environment)

    def block(start: int) -> Block:
        rows = table[start : start + 20 * ROWS_AT_ONCE]
        return Block(
            range(start, start + len(rows)),
            lambda place: _cells(rows[fields[place]] if fields else rows[:, place]),
        )

    blocks = map(block, range(0, len(table), 20 * ROWS_AT_ONCE))
    demos = read_blocks(path, fields or [""] * table.shape[1], blocks, reading)
    if len(steps) == 2:
        episodes, times = np.divmod(demos.origins.rows, steps[1])
        demos.episodes = (episode_starts(demos.episodes) | episode_starts(episodes)).cumsum() - 1
        labels = [f"{path}, episode {number}, step" for number in range(steps[0])]
        demos.origins = Origins(labels, episodes, times)
    return demos


def _mapped(path: Path) -> NDArray[Any]:
    """Nothing is read yet, so a header that promises more than the file holds costs nothing."""
    require_within_limits(path, size=(size := path.stat().st_size))
    if not size:
        raise no_steps(path)
    with decoding(path, "an .npy file"):
        try:
            array = np.asarray(np.lib.format.open_memmap(path, "r"))
        except ValueError as error:
            if "Python objects" not in str(error):
                raise
            raise ShailError(
                f"{path} holds pickled objects, which are never read. Save the steps with "
                "numpy.savez(file, obs=..., actions=...)."
            ) from None
    if not array.size:
        raise no_steps(path)
    return array


def _without_one_hot(table: NDArray[Any], environment: Environment) -> NDArray[Any]:
    """If the width shows that the features, the action or both have a flag for each value."""
    features, parts = environment.features, environment.action_space.parts
    widths = ({len(columns), one_hot_width(columns)} for columns in (features, parts))
    readings = []
    for left in {left for left, right in product(*widths) if left + right == table.shape[1]}:
        if table.shape[1] != len(features) + len(parts):
            halves = from_one_hot(table[:, :left], features), from_one_hot(table[:, left:], parts)
            readings.append(np.hstack(halves))
    sound = [found for found in readings if found.shape[1] == len(features) + len(parts)]
    return sound[0] if len(sound) == 1 else table


def _cells(column: NDArray[Any]) -> Cells:
    if column.ndim == 1 and column.dtype.kind in "biuf":
        return column
    return list(map(cell_of, (column.astype(str) if column.dtype.kind == "M" else column).tolist()))

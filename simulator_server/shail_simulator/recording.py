"""What the rollout kernel keeps of its episodes: each column's steps, or else its totals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from shail_protocol.episodes import Floats, Integers, Rollouts
from shail_simulator.compiling import inlined

DTYPES = np.uint8, np.int32, np.float32, np.float64
"""The types that a column may have."""


class Column(NamedTuple):
    """Where a column lies in the state, and one of `DTYPES` that holds its values exactly."""

    first_row: int
    dtype: type[np.generic] = np.float64
    width: int | None = None

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + (self.width or 1))


class Record(NamedTuple):
    """Steps are written in the type and the order of the wire, with room for a whole horizon."""

    lengths: NDArray[np.int32]
    endings: NDArray[np.uint8]
    layout: Integers
    """For each column: its first row, its width, its place in `DTYPES`, and its offset there."""
    sums: Floats  # (columns, episodes), or no rows where steps are kept
    actions: NDArray[np.uint8]  # (episodes, horizon), or no steps where totals are kept
    uint8s: NDArray[np.uint8]
    int32s: NDArray[np.int32]
    float32s: NDArray[np.float32]
    float64s: Floats


RECORD_TYPE = types.NamedTuple(
    (
        *(types.i4[::1], types.u1[::1], types.i8[:, ::1], types.f8[:, ::1], types.u1[:, ::1]),
        *(types.u1[::1], types.i4[::1], types.f4[::1], types.f8[::1]),
    ),
    Record,
)


def new_record(columns: Mapping[str, Column], episodes: int, horizon: int, totals: bool) -> Record:
    states, sizes, layout = 0 if totals else episodes * (horizon + 1), [0] * len(DTYPES), []
    for column in columns.values():
        kind, width = DTYPES.index(column.dtype), column.width or 1
        layout.append((column.first_row, width, kind, sizes[kind]))
        sizes[kind] += states * width
    return Record(
        np.empty(episodes, np.int32),
        np.empty(episodes, np.uint8),
        np.array(layout, np.int64).reshape(-1, 4),
        np.empty((len(columns) if totals else 0, episodes)),
        np.empty((episodes, 0 if totals else horizon), np.uint8),
        *map(np.empty, sizes, DTYPES, strict=True),
    )


def read_record(record: Record, columns: Mapping[str, Column]) -> Rollouts:
    episodes, horizon = record.actions.shape
    if not horizon:
        return Rollouts(
            record.lengths, record.endings, dict(zip(columns, record.sums, strict=True))
        )
    stores = record.uint8s, record.int32s, record.float32s, record.float64s
    found, actions = {}, record.actions.ravel()
    for name, (_, width, kind, offset) in zip(columns, record.layout.tolist(), strict=True):
        values = stores[kind][offset : offset + episodes * (horizon + 1) * width]
        found[name] = values.reshape(-1, width)
    if record.lengths.min() < horizon:
        reached = np.arange(horizon + 1, dtype=np.int32) <= record.lengths[:, None]
        found = {name: _rows(values, reached.ravel()) for name, values in found.items()}
        actions = actions[reached[:, 1:].ravel()]
    return Rollouts(record.lengths, record.endings, found, actions)


def _rows(values: NDArray[Any], wanted: NDArray[np.bool_]) -> NDArray[Any]:
    """`values[wanted]`. With each row seen as one item, NumPy copies whole runs at once."""
    items = values.view(f"V{values.strides[0]}").ravel()
    return items[wanted].view(values.dtype).reshape(-1, values.shape[1])


@inlined
def record_state(
    record: Record,
    state: Floats,
    actions: Integers,
    episodes: Integers,
    sums: Floats,
    time: int,
    count: int,
) -> None:
    """Add the lanes to their sums, or write them and the actions that led to them."""
    horizon = record.actions.shape[1]
    if not horizon:
        for column in range(len(sums)):
            values = state[record.layout[column, 0]]
            for lane in range(count):
                sums[column, lane] = sums[column, lane] + values[lane] if time else 0.0
        return
    for lane in range(count if time else 0):
        record.actions[np.uint64(episodes[lane]), time - 1] = actions[lane]
    for column in range(len(record.layout)):
        first_row, width = record.layout[column, 0], record.layout[column, 1]
        kind, offset = record.layout[column, 2], record.layout[column, 3]
        for index in range(width):
            values, stride = state[first_row + index], (horizon + 1) * width
            place = offset + time * width + index
            if kind == 0:
                _scatter(values, episodes, count, record.uint8s, place, stride)
            elif kind == 1:
                _scatter(values, episodes, count, record.int32s, place, stride)
            elif kind == 2:
                _scatter(values, episodes, count, record.float32s, place, stride)
            else:
                _scatter(values, episodes, count, record.float64s, place, stride)


@inlined
def _scatter(
    values: Floats, episodes: Integers, count: int, store: NDArray[Any], place: int, stride: int
) -> None:
    # An unsigned index spares Numba the test for one that counts from the end.
    for lane in range(count):
        store[np.uint64(place + episodes[lane] * stride)] = values[lane]

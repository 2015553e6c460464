"""Where things go in the chart of one response."""

from typing import NamedTuple

import numpy as np

from shail.common.formatting import number
from shail.runs.report.chart import round_ticks
from shail.runs.report.responses import Response
from shail_protocol.episodes import Floats

LEFT, RIGHT, TOP, BOTTOM, WIDTH = 96, 436, 10, 150, 460
ROW = 16
"""The height of a row of demonstrations, under the plot."""
_MOST_LABELS = 6

type Points = list[list[float]]


class Mark(NamedTuple):
    label: str
    place: float


class ResponseChart(NamedTuple):
    response: Response
    lines: list[Points]
    """One for each choice, or a number's median."""
    band: Points
    rows: list[Mark]
    dots: list[Points]
    """The demonstrations of each row, or those of a number."""
    x_ticks: list[Mark]
    y_ticks: list[Mark]
    axis: float
    """The height at which the feature's values are written."""
    frame: tuple[int, int, int, int, int] = LEFT, RIGHT, TOP, BOTTOM, WIDTH


def chart_of_response(response: Response) -> ResponseChart:
    grid, (values, taken), choices = response.grid, response.shown.T, response.choices
    rng = np.random.default_rng(0)
    if response.feature.kind == "REAL":
        across = round_ticks(grid[0], grid[-1])
        xs, shown_xs = (_placed(some, across, LEFT, RIGHT) for some in (grid, values))
        labels = list(map(number, across))
        if len(set(labels)) < len(labels):  # Large numbers that lie close together.
            across, labels = [across[0], across[-1]], [f"{across[at]:.12g}" for at in (0, -1)]
        x_ticks = list(
            map(Mark, labels, _placed(np.array(across), across, LEFT, RIGHT).tolist(), strict=True)
        )
    else:
        slot, names = (RIGHT - LEFT) / len(grid), {c: n for n, c in response.feature.codes.items()}
        xs = LEFT + slot * (np.arange(len(grid)) + 0.5)
        shown_xs = np.interp(values, grid, xs) + slot * rng.uniform(-0.3, 0.3, len(values))
        x_ticks = [Mark(names.get(v, number(v)), x) for v, x in zip(grid, xs.round(1), strict=True)]
        x_ticks = x_ticks[:: -(-len(grid) // _MOST_LABELS)]

    rows = [Mark(name, BOTTOM + ROW * (row + 1.25)) for row, name in enumerate(choices)]
    if choices:
        up, labels = [0, 0.5, 1], ["0%", "50%", "100%"]
        ys = np.array([row.place for row in rows])[taken.astype(np.int64)]
        ys += rng.uniform(-3.5, 3.5, len(ys))
        dots = [_points(shown_xs[taken == row], ys[taken == row]) for row in range(len(rows))]
    else:
        both = np.append(response.curves, taken)
        labels = list(map(number, up := round_ticks(both.min(), both.max())))
        dots = [_points(shown_xs, _placed(taken, up, BOTTOM, TOP))]
    lines = [_points(xs, ys) for ys in _placed(response.curves.T, up, BOTTOM, TOP)]
    band = [] if choices else lines.pop(0) + lines.pop()[::-1]
    y_ticks = list(map(Mark, labels, _placed(np.array(up), up, BOTTOM, TOP).tolist(), strict=True))
    axis = (rows[-1].place + 6 if rows else BOTTOM) + ROW
    return ResponseChart(response, lines, band, rows, dots, x_ticks, y_ticks, axis)


def _placed(values: Floats, ticks: list[float], start: float, end: float) -> Floats:
    return np.interp(values, [ticks[0], ticks[-1]], [start, end]).round(1)


def _points(xs: Floats, ys: Floats) -> Points:
    return list(np.column_stack([xs, ys]).round(1).tolist())

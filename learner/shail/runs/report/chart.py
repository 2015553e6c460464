"""Where things go in the chart of shaping value against simulator steps."""

from math import ceil, floor, isfinite, log10
from typing import NamedTuple

from shail.runs.record import RunRecord

LEFT, RIGHT, TOP, BOTTOM = 64, 760, 14, 234
MOST_POINTS = 400
_LABEL_HEIGHT = 16


class Level(NamedTuple):
    """A player's final result, drawn as a line across the chart."""

    who: str
    value: float
    y: float
    label_y: float


class Chart(NamedTuple):
    points: list[tuple[float, float]]
    levels: list[Level]
    x_ticks: list[tuple[float, float]]
    """Each one's value and place."""
    y_ticks: list[tuple[float, float]]
    frame: tuple[int, int, int, int] = LEFT, RIGHT, TOP, BOTTOM


def chart_of(run: RunRecord) -> Chart | None:
    """None where the solver made no estimates."""
    curve = [(steps, value) for steps, value in run.summary.curve if isfinite(value)]
    if not curve:
        return None
    curve = curve[:: -ceil(len(curve) / MOST_POINTS)][::-1]  # Thinned, with the last point kept.
    results = ((who, run.summary.results[who].shaping_value) for who in run.names)
    finals = {who: value for who, value in results if value is not None}
    values = [value for _, value in curve] + list(finals.values())
    across = round_ticks(0, max(run.summary.simulator_steps, curve[-1][0], 5))
    up = round_ticks(min(values), max(values))

    def x(steps: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * steps / across[-1], 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - up[0]) / (up[-1] - up[0]), 1)

    levels: list[Level] = []
    for who, value in sorted(finals.items(), key=lambda item: -item[1]):
        free = levels[-1].label_y + _LABEL_HEIGHT if levels else 0
        levels.append(Level(who, value, y(value), max(y(value), free)))
    points = [(x(steps), y(value)) for steps, value in curve]
    return Chart(points, levels, [(t, x(t)) for t in across], [(t, y(t)) for t in up])


def round_ticks(low: float, high: float) -> list[float]:
    """A few round numbers that span the range. Matplotlib is too slow to import for this."""
    if high - low <= 1e-9 * max(abs(high), 1):
        margin = max(abs(high) / 10, 1)
        low, high = low - margin, high + margin
    unit = 10.0 ** floor(log10((high - low) / 6))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if (high - low) / (unit * size) <= 6)
    return [step * index for index in range(floor(low / step), ceil(high / step) + 1)]

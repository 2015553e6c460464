"""A number drawn between its bounds."""

from typing import Any

import numpy as np
from pygame import FRect

from shail_viewer.canvas import FAINT, INK, WELL, Canvas, Colour, around


def draw_gauge(
    canvas: Canvas, area: FRect, value: float, low: float, high: float, colour: Colour
) -> None:
    """A bar from 0, or else from the bound nearest to that, to a mark at the value."""
    zero, x = (area.x + area.w * share(number, low, high) for number in (0, value))
    canvas.box(area, WELL, area.h / 2)
    canvas.box(FRect(min(zero, x), area.y, abs(x - zero), area.h), colour)
    if low < 0 < high:
        canvas.box(around((zero, area.centery), 1, area.h + 2), FAINT)
    canvas.box(around((x, area.centery), 3, area.h + 2), INK)


def is_bound(limit: Any) -> Any:
    """Gymnasium tasks often write the largest float32 where they mean no bound."""
    return np.abs(limit) < np.float64(np.finfo(np.float32).max)


def share(value: float, low: float, high: float) -> float:
    """How far a value is from `low` to `high`, from 0 to 1."""
    return min(max((value - low) / (high - low), 0), 1) if high > low else 0.5

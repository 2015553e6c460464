"""A scene for any simulator: the recent past of its features."""

import numpy as np
from pygame import FRect

from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats
from shail_viewer.canvas import FAINT, INK, RULE, WELL, Canvas, Colour, figure
from shail_viewer.episode import Episode, Scale
from shail_viewer.gauge import share
from shail_viewer.scenes.scene import Scene

MOST_STEPS, LEAST_HEIGHT, MOST_HEIGHT = 100, 42, 130
_LABELS, _TITLE, _TIME_AXIS = 50, 19, 22
"""The room left of each plot, above it, and under the last."""


class Traces(Scene):
    """If not all features fit, it shows those that change most often."""

    def suits(self, episode: Episode) -> bool:
        return True

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        canvas.box(area, WELL)
        features, first = self.environment.features, max(int(time) - MOST_STEPS, 0)
        past = np.asarray(episode.columns["features"][first : int(time) + 1], float)
        scale = episode.scale or Scale([Episode({"features": past}, [])])
        steps = min(scale.steps or self.environment.horizon, MOST_STEPS)

        room = area.height - _TIME_AXIS - 4
        shown = np.sort(
            np.argsort(-scale.changes, kind="stable")[: max(int(room // LEAST_HEIGHT), 1)]
        )
        height = min(room / len(shown), MOST_HEIGHT)
        plot = FRect(area.x + _LABELS, area.y + _TITLE, area.w - _LABELS - 14, height - _TITLE)
        for row, at in enumerate(shown):
            place, limits = plot.move(0, row * height), scale.features[:, at]
            _draw_axes(canvas, place, features[at], limits, now=past[-1, at])
            _draw_curve(canvas, place, past[:, at], limits, steps, colour)

        y, hidden = area.y + len(shown) * height + _TIME_AXIS / 2, len(features) - len(shown)
        label = f"step  ({hidden:,} quieter features hidden)" if hidden else "step"
        canvas.text(f"{first:,}", (plot.left, y), 9, FAINT, "center")
        canvas.text(label, (plot.centerx, y), 9, FAINT, "center", room=plot.w - 40)
        canvas.text(f"{first + steps:,}", (plot.right + 6, y), 9, FAINT, "midright")


def _draw_axes(canvas: Canvas, plot: FRect, feature: Feature, limits: Floats, now: float) -> None:
    """With the feature's name and its value now above them."""
    names: dict[float, str] = {code: name for name, code in feature.codes.items()}
    (low, high), y = limits, plot.top - 8
    value = names.get(now) or figure(now)
    right = canvas.text(value, (plot.right, y), 11, INK, "midright", room=plot.w / 2).left
    canvas.text(feature.name, (plot.left, y), 11, INK, room=right - plot.left - 8)
    canvas.box(FRect(plot.left - 1, plot.top, 1, plot.height), RULE)
    canvas.box(FRect(plot.left, plot.bottom, plot.width, 1), RULE)
    if low < 0 < high:
        zero = plot.bottom - plot.h * share(0, low, high)
        canvas.box(FRect(plot.left, zero, plot.width, 1), (*RULE, 130))
    for tick in {low, high}:
        at = plot.left - 5, plot.bottom - 3 - (plot.h - 6) * share(tick, low, high)
        canvas.text(names.get(tick) or figure(tick), at, 9, FAINT, "midright", room=_LABELS - 7)


def _draw_curve(
    canvas: Canvas, plot: FRect, values: Floats, limits: Floats, steps: int, colour: Colour
) -> None:
    low, high = limits.tolist()
    points = [
        (plot.x + plot.w * step / steps, plot.bottom - plot.h * share(value, low, high))
        for step, value in enumerate(values.tolist())
    ]
    canvas.curve(points, colour)
    canvas.disc(points[-1], 2.5, colour)

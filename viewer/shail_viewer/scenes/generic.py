"""Scenes for any simulator: its own pictures, or else traces of its features."""

import numpy as np
import pygame
from pygame import FRect

from shail_viewer.canvas import FAINT, INK, RULE, WELL, Canvas, Colour, figure
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene

TRACE_STEPS, TRACE_HEIGHT = 100, 34


class Frames(Scene):
    def suits(self, episode: Episode) -> bool:
        shape = np.shape(episode.columns.get("frame", [0])[0])
        return shape[2:] == (3,) and 0 not in shape

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        frame = np.ascontiguousarray(episode.columns["frame"][int(time)], np.uint8)
        height, width, _ = frame.shape
        canvas.box(area, WELL)
        picture = pygame.image.frombuffer(frame.data, (width, height), "RGB")
        canvas.picture(picture, area, smooth=width > area.width * canvas.zoom / 2)


class Traces(Scene):
    """The recent past of each feature. If not all fit, those that changed most often in it."""

    def suits(self, episode: Episode) -> bool:
        return True

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        canvas.box(area, WELL)
        step, features = int(time), self.environment.features
        first = max(step - TRACE_STEPS, 0)
        past = np.asarray(episode.columns["features"][first : step + 1], float)
        room = max(int((area.height - 20) // TRACE_HEIGHT), 1)
        activity = np.count_nonzero(np.diff(past, axis=0, prepend=0), axis=0)
        shown = np.sort(np.argsort(-activity, kind="stable")[:room])
        height = min((area.height - 20) / len(shown), 3 * TRACE_HEIGHT)
        for row, column in enumerate(shown):
            strip = FRect(area.x + 10, area.y + 4 + row * height, area.width - 20, height)
            feature, values = features[column], past[:, column]
            names = {code: name for name, code in feature.codes.items()}
            now, half = names.get(values[-1]) or figure(values[-1]), strip.width / 2
            canvas.text(feature.name, (strip.x, strip.y + 9), 11, FAINT, room=half)
            canvas.text(now, (strip.right, strip.y + 9), 11, INK, "midright", room=half)
            plot = FRect(strip.x, strip.y + 18, strip.width, height - 22)
            _trace(canvas, plot, values, min(self.environment.horizon, TRACE_STEPS), colour)
        if hidden := len(features) - len(shown):
            at = area.centerx, area.bottom - 9
            canvas.text(f"and {hidden:,} quieter features", at, 10, FAINT, "center")


def _trace(canvas: Canvas, area: FRect, values: np.ndarray, steps: int, colour: Colour) -> None:
    spread = np.ptp(values)
    heights = (values - values.min()) / spread if spread else np.full(len(values), 0.5)
    points = [
        (area.x + area.w * i / steps, area.bottom - area.h * h) for i, h in enumerate(heights)
    ]
    canvas.box(FRect(area.x, area.bottom + 2, area.width, 1), RULE)
    canvas.curve(points, colour)
    canvas.disc(points[-1], 2.5, colour)

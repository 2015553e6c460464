"""The cart from the side, above the path that it has taken along its track."""

from math import cos, sin

import numpy as np
from pygame import FRect

from shail_protocol.episodes import TERMINATED
from shail_viewer.canvas import (
    FAINT,
    GREEN,
    INK,
    RED,
    RULE,
    WELL,
    Canvas,
    Colour,
    Point,
    around,
    mix,
)
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene

X_LIMIT = 2.4
ZONES = {"score_e1": (-1.0, 1.0), "score_e2": (-1.25, -0.75)}
"""Where each expert's score wants the cart."""
TRAIL_STEPS = 250
WOOD = (232, 196, 140)


class Cart(Scene):
    watching_speed, teaching_speed, draws_between_steps = 50, 8, True

    def suits(self, episode: Episode) -> bool:
        names = self.environment.feature_names
        return self.is_domain("cartpole", episode) and names == ["x", "x_dot", "theta", "theta_dot"]

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        before, after, share = episode.between("features", time)
        x, _, theta, _ = np.clip(before + (after - before) * share, -2 * X_LIMIT, 2 * X_LIMIT)
        metre, ground = area.width / (2 * X_LIMIT + 0.6), area.top + 0.62 * area.height
        canvas.box(area, WELL)
        if self.score in ZONES:
            left, right = (area.centerx + edge * metre for edge in ZONES[self.score])
            canvas.box(FRect(left, area.top, right - left, area.height), mix(WELL, GREEN, 0.12))
            canvas.text("target", ((left + right) / 2, area.top + 14), 11, GREEN, "center")

        canvas.box(around((area.centerx, ground + 1), 2 * X_LIMIT * metre, 2), FAINT)
        for mark in range(-2, 3):
            canvas.box(around((area.centerx + mark * metre, ground + 5), 1, 6), FAINT)
        for edge in -X_LIMIT, X_LIMIT:
            canvas.box(around((area.centerx + edge * metre, ground - 6), 3, 16), RED, 1)

        step, drop = int(time), (area.bottom - ground) / TRAIL_STEPS
        past = np.asarray(episode.columns["features"][max(step - TRAIL_STEPS, 0) : step + 1])
        places = area.centerx + np.clip(past[::-1, 0], -2 * X_LIMIT, 2 * X_LIMIT) * metre
        canvas.curve([(at, ground + 3 + age * drop) for age, at in enumerate(places)], colour)

        fell = step == len(episode) and episode.ending == TERMINATED
        size = min(area.width / 300, area.height / 320)
        _cart(
            canvas, (area.centerx + x * metre, ground), size, theta, colour, RED if fell else WOOD
        )
        if fell:
            words = "OFF THE TRACK" if abs(x) > X_LIMIT else "FELL"
            canvas.badge(words, (area.centerx, area.bottom - 16), RED)


def _cart(canvas: Canvas, at: Point, size: float, theta: float, body: Colour, pole: Colour) -> None:
    x, ground = at
    pivot = np.array([x, ground - 26 * size])
    along = np.array([sin(theta), -cos(theta)]) * 130 * size
    across = np.array([cos(theta), sin(theta)]) * 3 * size
    corners = pivot - across, pivot + across, pivot + along + across, pivot + along - across
    canvas.box(around((x, ground - 18 * size), 52 * size, 22 * size), body, 5 * size)
    canvas.polygon([tuple(corner) for corner in corners], pole)
    canvas.disc(tuple(pivot), 5 * size, INK)
    for wheel in x - 15 * size, x + 15 * size:
        canvas.disc((wheel, ground - 7 * size), 7 * size, RULE)
        canvas.disc((wheel, ground - 7 * size), 2.5 * size, INK)

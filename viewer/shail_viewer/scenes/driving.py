"""The highway from above, with our car near the bottom.

The `scene` column holds our track (0 and 4 are the shoulders), then each of nine cars' metres
ahead of us, three to a lane, then whether each is large.
"""

from dataclasses import dataclass
from math import ceil, floor

import numpy as np
from pygame import FRect

from shail_viewer.canvas import AMBER, RED, Canvas, Colour, Point, around, mix
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene

CARS, CARS_A_LANE = 9, 3
SMALL_LENGTH, LARGE_LENGTH = 4.0, 8.0
BEHIND, AHEAD = -10.0, 40.0
"""The metres in view."""
OUR_SPEED = 3.0
"""Metres a step. Only the scenery moves by it."""

GRASS, TREE, GRAVEL, ASPHALT = (30, 58, 48), (40, 82, 62), (76, 74, 72), (47, 52, 63)
PAINT, GLASS, CAR, LORRY = (205, 210, 220), (24, 32, 48), (226, 230, 238), (150, 160, 180)


@dataclass(frozen=True)
class _Road:
    canvas: Canvas
    area: FRect

    @property
    def metre(self) -> float:
        return self.area.height / (AHEAD - BEHIND)

    @property
    def lane(self) -> float:
        return min(self.area.width / 6, 5.6 * self.metre)

    def at(self, track: float, metres: float) -> Point:
        x = self.area.centerx + (track - 2) * self.lane
        return x, self.area.bottom - (metres - BEHIND) * self.metre

    def patch(self, track: float, metres: float, lanes: float, length: float) -> FRect:
        return around(self.at(track, metres), lanes * self.lane, length * self.metre)

    def draw(self, travelled: float) -> None:
        canvas, whole = self.canvas, ((AHEAD + BEHIND) / 2, AHEAD - BEHIND)
        canvas.box(self.area, GRASS)
        for track, lanes, colour in (
            (2, 5, GRAVEL),
            (2, 3, ASPHALT),
            (0.5, 0.05, PAINT),
            (3.5, 0.05, PAINT),
        ):
            canvas.box(self.patch(track, whole[0], lanes, whole[1]), colour)
        for post in range(floor((travelled + BEHIND) / 10), ceil((travelled + AHEAD) / 10) + 1):
            metres = 10 * post - travelled
            for track in 1.5, 2.5:
                canvas.box(self.patch(track, metres, 0.05, 3.5), mix(ASPHALT, PAINT, 0.6))
            side, scatter = post % 2 * 2 - 1, post * 7 % 5 / 4
            x, y = self.at(2 + side * (3.05 + 0.4 * scatter), metres)
            radius = self.lane * (0.42 - 0.12 * scatter)
            canvas.disc((x, y), radius, TREE)
            canvas.disc((x - radius / 5, y - radius / 5), radius * 0.6, mix(TREE, PAINT, 0.08))

    def car(self, track: float, metres: float, colour: Colour) -> None:
        self.canvas.box(self.patch(track, metres, 0.48, SMALL_LENGTH), colour, self.lane / 7)
        self.canvas.box(self.patch(track, metres - 0.2, 0.38, 2.4), GLASS, self.lane / 12)
        self.canvas.box(self.patch(track, metres - 0.35, 0.38, 1.2), mix(colour, GLASS, 0.12), 1)

    def lorry(self, track: float, metres: float) -> None:
        self.canvas.box(self.patch(track, metres + 3, 0.52, 2), CAR, self.lane / 9)
        self.canvas.box(self.patch(track, metres + 3.2, 0.42, 0.6), GLASS, 1)
        self.canvas.box(self.patch(track, metres - 1.1, 0.6, LARGE_LENGTH - 2.2), LORRY, 2)
        for rib in -2.9, -1.7, -0.5, 0.7:
            self.canvas.box(self.patch(track, metres + rib, 0.48, 0.15), mix(LORRY, GLASS, 0.25))


class Highway(Scene):
    watching_speed, teaching_speed, draws_between_steps = 10, 5, True

    def suits(self, episode: Episode) -> bool:
        return self.is_domain(
            "driving", episode, scene=(1 + 2 * CARS,), collision=(), shoulder=(), tailgating=()
        )

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        road, (before, after, share) = _Road(canvas, area), episode.between("scene", time)
        track = before[0] + (after[0] - before[0]) * min(2 * share, 1)
        collision, shoulder, tailgating = (
            episode.columns[name][round(time)] for name in ("collision", "shoulder", "tailgating")
        )
        road.draw(OUR_SPEED * time)
        traffic = _traffic(before, after, share)
        ahead = [metres for lane, metres, _ in traffic if lane == round(track) and metres > 0]
        if tailgating and ahead:
            canvas.box(road.patch(track, min(ahead) / 2, 0.4, min(ahead)), mix(ASPHALT, AMBER, 0.6))
        if collision:
            _burst(canvas, road.at(track, 0), road.lane)
        for other_track, metres, large in traffic:
            if large:
                road.lorry(other_track, metres)
            else:
                road.car(other_track, metres, CAR)
        road.car(track, 0, colour)

        for words, holds, fill in (
            ("COLLISION", collision, RED),
            ("TAILGATING", tailgating, AMBER),
            ("SHOULDER", shoulder, AMBER),
        ):
            if holds:
                canvas.badge(words, (area.centerx, area.bottom - 16), fill)
                break


def _traffic(before: np.ndarray, after: np.ndarray, share: float) -> list[tuple[int, float, bool]]:
    """The track, place and size of each car in view, part of the way through a step."""
    cars = []
    for car in range(CARS):
        lane, place = divmod(car, CARS_A_LANE)
        # When a lane's rearmost car drops out, the others each move up one slot.
        moved_up = after[1 + lane * CARS_A_LANE] > before[1 + lane * CARS_A_LANE]
        later = before[1 + car] if moved_up and not place else after[1 + car - int(moved_up)]
        metres = before[1 + car] + (later - before[1 + car]) * share
        if BEHIND - LARGE_LENGTH < metres < AHEAD + LARGE_LENGTH:
            cars.append((lane + 1, metres, bool(before[1 + CARS + car])))
    return cars


def _burst(canvas: Canvas, centre: Point, radius: float) -> None:
    angles = np.arange(20) * np.pi / 10
    spikes = np.column_stack([np.cos(angles), np.sin(angles)]) * np.tile([[1], [0.62]], (10, 1))
    for size, colour in (radius, RED), (0.72 * radius, AMBER):
        canvas.polygon((centre + size * spikes).tolist(), colour)

"""A scene for any simulator with candidates: the present list, as a table."""

import numpy as np
from pygame import FRect

from shail_protocol.environment import Feature
from shail_viewer.canvas import FAINT, INK, RULE, WELL, Canvas, Colour, figure, mix
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene

ROW, LEAST_COLUMN = 18, 52
_PLACES, _MARGIN = 34, 10


class Queue(Scene):
    """The chosen candidate is always in view. Attributes that do not fit are left off."""

    def suits(self, episode: Episode) -> bool:
        return bool(self.environment.candidates)

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        canvas.box(area, WELL)
        step, environment = min(int(time), len(episode) - 1), self.environment
        taken, places = int(episode.actions[step]), np.flatnonzero(episode.columns["legal"][step])
        row = FRect(area.x + _MARGIN, area.y + 6, area.w - 2 * _MARGIN, ROW)
        if environment.features:
            state = zip(environment.features, episode.columns["features"][step], strict=True)
            words = "   ".join(f"{feature.name} {_value(feature, v)}" for feature, v in state)
            canvas.text(words, row.midleft, 11, INK, room=row.w)
            row.y += ROW + 4
        attributes = environment.candidates[: max(int((row.w - _PLACES) // LEAST_COLUMN), 1)]
        _draw_row(canvas, row, "", [attribute.name for attribute in attributes], FAINT)
        canvas.box(FRect(row.x, row.bottom, row.w, 1), RULE)

        room = max(int((area.bottom - row.bottom) // ROW) - 1, 1)
        shown = places[:room].tolist()
        if taken not in shown:
            shown[-1] = taken
        for place in shown:
            row.y += ROW
            if place == taken:
                canvas.box(row.inflate(8, -2).move(0, 1), mix(WELL, colour, 0.3), 4)
            values = episode.columns["candidates"][step][place]
            cells = [_value(a, value) for a, value in zip(attributes, values, strict=False)]
            _draw_row(canvas, row, f"{place + 1}", cells, INK if place == taken else FAINT)
        if hidden := len(places) - len(shown):
            canvas.text(f"and {hidden:,} more", (row.x, row.centery + ROW), 10, FAINT)


def _draw_row(canvas: Canvas, row: FRect, place: str, cells: list[str], ink: Colour) -> None:
    canvas.text(place, row.midleft, 10, ink)
    width = (row.w - _PLACES) / len(cells)
    for column, cell in enumerate(cells, 1):
        at = row.x + _PLACES + column * width, row.centery
        canvas.text(cell, at, 11, ink, "midright", room=width - 4)


def _value(feature: Feature, value: float) -> str:
    return next((name for name, code in feature.codes.items() if code == value), figure(value))

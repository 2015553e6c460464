"""The controls as the person sees them: each choice beside its key, and each number on a slider."""

from dataclasses import dataclass
from itertools import batched
from math import ceil

import pygame
from pygame import FRect

from shail_viewer.canvas import FAINT, GREEN, INK, PAGE, RULE, Canvas, Point, around, figure
from shail_viewer.controls import ChoiceControl, NumberControl
from shail_viewer.gamepad import AXES, Gamepads
from shail_viewer.gauge import draw_gauge
from shail_viewer.teaching import Teaching

ROW = 26
ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}
MOUSE_AXES = ("mouse ↔", "mouse ↕")
_SLIDER_MARGIN = 66
"""The room for a key and a bound at each end."""


@dataclass(frozen=True)
class _Row:
    part: int
    is_title: bool = False
    keys: tuple[int, ...] = ()
    across: int = 1
    """How many keys a full row of this part holds."""


class ControlList:
    """As many rows as fit in the area, from row number `scroll` on."""

    def __init__(self, area: FRect, teaching: Teaching, gamepads: Gamepads, scroll: int) -> None:
        self._area, self._teaching, self._gamepads = area, teaching, gamepads
        room = max(int(area.height // ROW) - 1, 1)
        rows = self._rows(room)
        if len(rows) == room + 1:  # The last row is kept for a hint, which is not needed then.
            room += 1
        self.scroll = max(min(scroll, len(rows) - room), 0)
        self._overflows = len(rows) > room
        self._shown = [
            (row, FRect(area.x, area.y + place * ROW, area.w, ROW))
            for place, row in enumerate(rows[self.scroll : self.scroll + room])
        ]

    def sliders(self) -> list[tuple[NumberControl, FRect]]:
        rows = ((self._teaching.controls[r.part], a) for r, a in self._shown if not r.is_title)
        return [(c, _slider(area)) for c, area in rows if isinstance(c, NumberControl)]

    def draw(self, canvas: Canvas) -> None:
        teaching = self._teaching
        taken = teaching.recorder.episode.actions[-1:]
        codes = (taken or [None]) if teaching.is_single_choice else teaching.codes()
        for row, area in self._shown:
            control, code = teaching.controls[row.part], codes[row.part]
            if isinstance(control, ChoiceControl):
                self._draw_choices(canvas, area, row, control, code)
            elif row.is_title:
                self._draw_title(canvas, area, control, code or 0)
            else:
                _draw_slider(canvas, area, control, code or 0)
        if self._overflows:
            canvas.text("Scroll for the other parts", self._area.midbottom, 10, FAINT, "midbottom")

    def _rows(self, room: int) -> list[_Row]:
        rows = []
        for at, control in enumerate(self._teaching.controls):
            rows.append(_Row(at, is_title=True))
            if isinstance(control, NumberControl):
                rows.append(_Row(at))
                continue
            keys = sorted(control.keys, key=control.keys.__getitem__)
            across = ceil(len(keys) / max(room - 1, 1)) if self._teaching.is_single_choice else 2
            rows += [_Row(at, False, some, across) for some in batched(keys, across, strict=False)]
        return rows

    def _draw_title(
        self, canvas: Canvas, area: FRect, control: NumberControl, value: float
    ) -> None:
        name = canvas.text(control.part.name, area.midleft, 13, bold=True, room=area.w * 0.5)
        number = canvas.text(figure(value), area.midright, 13, GREEN, "midright", bold=True)
        devices = list(AXES.values()) if self._gamepads.connected else MOUSE_AXES
        if control.axis is not None and control.axis < len(devices):
            at = name.right + 8, area.centery + 1
            canvas.text(devices[control.axis], at, 11, FAINT, room=number.x - at[0] - 4)

    def _draw_choices(
        self, canvas: Canvas, area: FRect, row: _Row, control: ChoiceControl, lit: float | None
    ) -> None:
        """Illegal ones are dim."""
        teaching, part = self._teaching, control.part
        if row.is_title and teaching.is_single_choice:
            canvas.text("Actions", area.midleft, 13, bold=True)
        elif row.is_title:
            now, half = "" if lit is None else part.choices[int(lit)], area.w / 2
            canvas.text(part.name, area.midleft, 13, bold=True, room=half)
            canvas.text(now, area.midright, 13, GREEN, "midright", bold=True, room=half)
        width = area.w / row.across
        for place, key in enumerate(row.keys):
            x, code = area.x + place * width, control.keys[key]
            allowed = teaching.recorder.allows(row.part, code)
            button = self._gamepads.button_for(key)
            badge = _key_badge(canvas, key, (x, area.centery), "midleft", code == lit, allowed)
            words = part.choices[code] + (f"  (pad {button})" if button else "")
            words += "  (or no key)" if code == control.idle and not teaching.turns else ""
            at, room = (badge.right + 8, area.centery), x + width - badge.right - 10
            canvas.text(words, at, 13, INK if allowed else RULE, room=room)


def _slider(row: FRect) -> FRect:
    return around(row.center, row.w - 2 * _SLIDER_MARGIN, 10)


def _draw_slider(canvas: Canvas, area: FRect, control: NumberControl, value: float) -> None:
    slider = _slider(area)
    draw_gauge(canvas, slider, value, control.low, control.high, GREEN)
    canvas.text(figure(control.low), (slider.left - 6, area.centery), 10, FAINT, "midright")
    canvas.text(figure(control.high), (slider.right + 6, area.centery), 10, FAINT)
    for key, direction in control.keys.items():
        anchor = "midleft" if direction < 0 else "midright"
        _key_badge(canvas, key, getattr(area, anchor), anchor)


def _key_badge(
    canvas: Canvas, key: int, at: Point, anchor: str, lit: bool = False, allowed: bool = True
) -> FRect:
    name = pygame.key.name(key)
    fill, ink = (GREEN, PAGE) if lit else (RULE, INK if allowed else FAINT)
    return canvas.badge(ARROWS.get(name, name.title()), at, fill, ink, anchor)

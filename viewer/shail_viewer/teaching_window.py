"""What the keys, the mouse and gamepads do while a person demonstrates."""

from dataclasses import dataclass

import pygame
from pygame import FRect, Surface
from pygame.event import Event

from shail.common.signals import stops_deferred
from shail_viewer.canvas import Point
from shail_viewer.controls import NumberControl
from shail_viewer.gamepad import Gamepads
from shail_viewer.gauge import share
from shail_viewer.teaching import Teaching
from shail_viewer.teaching_screen import TeachingScreen
from shail_viewer.window import run_window

WINDOW = 1120, 700


@dataclass(frozen=True)
class _Grip:
    """A number that the mouse holds, and the area that stands for its range."""

    control: NumberControl
    area: FRect
    vertical: bool = False
    sign: int = 1

    def move(self, point: Point) -> None:
        area = self.area
        across, down = (
            share(point[0], area.left, area.right),
            share(point[1], area.top, area.bottom),
        )
        way = 1 - down if self.vertical else across
        self.control.point(way if self.sign > 0 else 1 - way)


class TeachingWindow:
    def __init__(self, teaching: Teaching) -> None:
        self.teaching, self._gamepads = teaching, Gamepads(teaching.controls)
        self.screen: TeachingScreen | None = None
        self._grips: list[_Grip] = []
        self._scroll = 0

    def handle(self, event: Event) -> None:
        event = self._gamepads.translate(event)
        match event.type:
            case pygame.KEYDOWN:
                self.teaching.press(event.key)
            case pygame.KEYUP:
                self.teaching.release(event.key)
            case pygame.MOUSEBUTTONDOWN if event.button == pygame.BUTTON_LEFT:
                self._grab(event.pos)
            case pygame.MOUSEMOTION:
                self._drag(event.pos)
            case pygame.MOUSEBUTTONUP if event.button == pygame.BUTTON_LEFT:
                self._let_go()
            case pygame.MOUSEWHEEL:
                self._scroll -= 2 * event.y
            case pygame.WINDOWFOCUSLOST | pygame.CONTROLLERDEVICEREMOVED:
                self._let_go()
                self.teaching.pause()

    def advance(self, seconds: float) -> None:
        self.teaching.advance(seconds)

    def draw(self, surface: Surface) -> None:
        self.screen = TeachingScreen(surface, self.teaching, self._gamepads, self._scroll)
        self._scroll = self.screen.controls.scroll
        self.screen.draw()

    def _grab(self, pixel: Point) -> None:
        """A slider holds its own number, and the scene holds those on the first two axes."""
        if not self.screen:
            return
        point, stage = self.screen.canvas.point_at(pixel), self.screen.stage
        sliders = self.screen.controls.sliders()
        self._grips = [_Grip(c, a) for c, a in sliders if a.inflate(16, 16).collidepoint(point)]
        if stage.collidepoint(point):
            self._grips = [
                _Grip(c, stage.scale_by(0.8), c.axis == 1, c.axis_sign)
                for c in self.teaching.controls
                if isinstance(c, NumberControl) and c.axis in (0, 1)
            ]
            self.teaching.paused &= not self._grips
        if self._grips:
            self.teaching.touch()
        self._drag(pixel)

    def _drag(self, pixel: Point) -> None:
        for grip in self._grips:
            assert self.screen
            grip.move(self.screen.canvas.point_at(pixel))

    def _let_go(self) -> None:
        for grip in self._grips:
            grip.control.point(None)
        self._grips = []


def teach(teaching: Teaching) -> None:
    """However this ends, the episode under way is saved as far as it came."""
    recorder = teaching.recorder
    try:
        run_window(TeachingWindow(teaching), f"recording {recorder.environment.name}", WINDOW)
    finally:
        with stops_deferred():
            recorder.save()
    recorder.file.finish()

"""What the keys and the mouse do to a replay."""

import pygame
from pygame import Surface
from pygame.event import Event

from shail_viewer.playback import Playback
from shail_viewer.screen import Screen
from shail_viewer.window import Size, run_window


class Watching:
    def __init__(self, playback: Playback) -> None:
        self.playback, self._dragging = playback, False
        self._screen: Screen | None = None

    def handle(self, event: Event) -> None:
        if event.type == pygame.KEYDOWN:
            self._press(event.key, steps=10 if event.mod & pygame.KMOD_SHIFT else 1)
        elif event.type == pygame.MOUSEBUTTONUP:
            self._dragging = False
        elif self._screen and event.type in (pygame.MOUSEBUTTONDOWN, pygame.MOUSEMOTION):
            if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                self._dragging = self._screen.is_on_timeline(event.pos)
            if self._dragging:
                self.playback.paused = True
                self.playback.seek(self._screen.step_at(event.pos))

    def advance(self, seconds: float) -> None:
        self.playback.advance(seconds)

    def draw(self, surface: Surface) -> None:
        self._screen = Screen(surface, self.playback, keys=True)
        self._screen.draw()

    def _press(self, key: int, steps: int) -> None:
        playback = self.playback
        match key:
            case pygame.K_SPACE:
                playback.toggle_pause()
            case pygame.K_LEFT | pygame.K_RIGHT:
                playback.step(steps if key == pygame.K_RIGHT else -steps)
            case pygame.K_UP | pygame.K_DOWN:
                playback.change_speed(2 if key == pygame.K_UP else 0.5)
            case pygame.K_n | pygame.K_p:
                playback.show(playback.episode + (1 if key == pygame.K_n else -1))
            case pygame.K_w:
                playback.show(playback.worst)
            case pygame.K_r | pygame.K_HOME:
                playback.seek(0)
            case pygame.K_END:
                playback.step(playback.length)


def watch(playback: Playback, size: Size) -> None:
    pygame.key.set_repeat(350, 50)
    run_window(Watching(playback), playback.players.title, size)

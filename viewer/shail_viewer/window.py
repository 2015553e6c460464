"""A window, and the loop that keeps it drawn."""

from typing import Protocol

import pygame
from pygame import Surface
from pygame.event import Event

from shail_protocol.errors import ShailError

FRAMES_A_SECOND = 60
type Size = tuple[int, int]


class App(Protocol):
    def handle(self, event: Event) -> None: ...

    def advance(self, seconds: float) -> None: ...

    def draw(self, surface: Surface) -> None: ...


def require_display(remedy: str) -> None:
    """With no display, SDL would open a window that nobody can see."""
    try:
        pygame.display.init()
        driver = pygame.display.get_driver()
        cause = f"SDL's video driver is {driver}" if driver in ("dummy", "offscreen") else ""
    except pygame.error as error:
        cause = str(error)
    if cause:
        raise ShailError(f"There is no display to open a window on ({cause}). {remedy}")


def run_window(app: App, title: str, size: Size) -> None:
    """Until the window is closed, or Escape is pressed."""
    try:
        pygame.display.set_caption(f"shail: {title}".replace("\0", ""))
        pygame.display.set_mode(size, pygame.RESIZABLE)
        pygame.key.stop_text_input()  # Or a held letter may bring up a menu of accents.
        clock = pygame.Clock()
        while True:
            for event in pygame.event.get():
                if event.type == pygame.QUIT or (
                    event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
                ):
                    return
                app.handle(event)
            # After a stall, carry on from the same place rather than leap ahead.
            app.advance(min(clock.tick(FRAMES_A_SECOND) / 1000, 0.1))
            surface = pygame.display.get_surface()
            assert surface
            app.draw(surface)
            pygame.display.flip()
    finally:
        pygame.display.quit()

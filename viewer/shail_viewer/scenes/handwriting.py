"""The word as it was written, and under each letter how it was read.

The first 128 features are a letter's pixels, and the `scene` column holds its true label.
"""

from string import ascii_lowercase

import numpy as np
import pygame
from pygame import FRect

from shail_protocol.episodes import RUNNING
from shail_viewer.canvas import AMBER, FAINT, GREEN, RED, WELL, Canvas, Colour, around, mix
from shail_viewer.episode import Episode
from shail_viewer.scenes.scene import Scene

ROWS, COLUMNS, LONGEST_WORD = 16, 8, 14
PAPER, PEN = (244, 240, 228), (28, 36, 64)
_LINE_HEIGHT = 3.4
"""In widths of a letter: its picture, the answer, and the true letter under a wrong one."""


class Word(Scene):
    watching_speed = 2

    def suits(self, episode: Episode) -> bool:
        return (
            self.is_domain("handwriting", episode, scene=(1,), rare_bigram=())
            and self.environment.actions == tuple(ascii_lowercase)
            and "pixel_15_7" in self.environment.feature_names[ROWS * COLUMNS - 1 : ROWS * COLUMNS]
            and len(episode) <= LONGEST_WORD
        )

    def draw(
        self, canvas: Canvas, area: FRect, episode: Episode, time: float, colour: Colour
    ) -> None:
        canvas.box(area, WELL)
        step, letters = int(time), len(episode) + (episode.ending == RUNNING)
        inner = FRect(area.x + 10, area.y + 10, area.width - 20, area.height - 40)
        for place, cell in enumerate(_cells(inner, letters)):
            paper = FRect(cell.x + 3, cell.y + 3, cell.width - 6, 2 * (cell.width - 6))
            if place == step:
                canvas.box(paper.inflate(6, 6), colour, 4)
            _letter(canvas, paper, episode.columns["features"][place], read=place <= step)
            if place < step:
                _answer(
                    canvas, FRect(cell.x, paper.bottom + 4, cell.w, cell.w * 0.7), episode, place
                )
        x, y = area.centerx - 98, area.bottom - 14
        for words, fill in ("right", GREEN), ("wrong", RED), ("rare bigram", AMBER):
            canvas.disc((x + 4, y), 4, fill)
            x = canvas.text(words, (x + 12, y), 11, FAINT).right + 16


def _cells(area: FRect, letters: int) -> list[FRect]:
    """A long word in a narrow area goes on two lines."""
    lines = 2 if letters > 7 and area.width / letters < 36 else 1
    across = -(-letters // lines)
    width = min(area.width / across, area.height / lines / _LINE_HEIGHT, 72)
    block = around(area.center, across * width, lines * width * _LINE_HEIGHT)
    places = (divmod(place, across) for place in range(letters))
    return [
        FRect(block.x + column * width, block.y + line * block.h / lines, width, block.h / lines)
        for line, column in places
    ]


def _letter(canvas: Canvas, area: FRect, features: np.ndarray, read: bool) -> None:
    paper = PAPER if read else mix(WELL, PAPER, 0.35)
    inked = features[: ROWS * COLUMNS].reshape(ROWS, COLUMNS).T[..., None] != 0
    canvas.box(area, paper, 3)
    picture = pygame.surfarray.make_surface(np.where(inked, PEN, paper))
    canvas.picture(picture, area.inflate(-4, -4), smooth=False)


def _answer(canvas: Canvas, area: FRect, episode: Episode, place: int) -> None:
    answer, rare = int(episode.actions[place]), episode.columns["rare_bigram"]
    truth = int(episode.columns["scene"][place][0]) % len(ascii_lowercase)
    colour, size = GREEN if answer == truth else RED, area.height * 0.8
    canvas.text(ascii_lowercase[answer], area.center, size, colour, "center", bold=True)
    if answer != truth:
        below = area.centerx, area.bottom + area.height * 0.55
        canvas.text(ascii_lowercase[truth], below, size * 0.65, FAINT, "center")
    if rare[place + 1]:
        canvas.box(around((area.left, area.bottom + 2), area.width * 1.5, 3), AMBER, 1.5)

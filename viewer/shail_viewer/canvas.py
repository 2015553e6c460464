"""Drawing in units that do not depend on the size of the window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import pygame
from pygame import FRect, Rect, Surface

from shail.common.formatting import number, typeset
from shail.common.text import printable

type Colour = tuple[int, ...]
type Point = tuple[float, float]

PAGE, CARD, WELL, RULE = (15, 19, 28), (27, 33, 46), (20, 25, 36), (52, 61, 80)
INK, FAINT = (235, 239, 246), (146, 157, 178)
RED, AMBER, GREEN = (255, 92, 92), (255, 196, 66), (62, 214, 152)
BLUE, VIOLET = (96, 170, 255), (190, 150, 255)

WIDTH, HEIGHT = 960, 600
"""A canvas is at least this many units wide and high."""
_OVERSAMPLING = 3


class Canvas:
    def __init__(self, surface: Surface, least_width: float = WIDTH) -> None:
        width, height = surface.get_size()
        self.surface, self.zoom = surface, max(min(width / least_width, height / HEIGHT), 0.1)
        self.area = FRect(0, 0, width / self.zoom, height / self.zoom)

    def pixels(self, area: FRect) -> Rect:
        zoom = self.zoom
        width, height = (max(round(side * zoom), 1) for side in area.size)
        return Rect(round(area.x * zoom), round(area.y * zoom), width, height)

    def point_at(self, pixel: Point) -> Point:
        return pixel[0] / self.zoom, pixel[1] / self.zoom

    @contextmanager
    def clipped(self, area: FRect) -> Iterator[None]:
        outer = self.surface.get_clip()
        self.surface.set_clip(self.pixels(area).clip(outer))
        yield
        self.surface.set_clip(outer)

    def box(self, area: FRect, colour: Colour, radius: float = 0) -> None:
        """A filled rectangle. A fourth number in the colour is its opacity."""
        place, corner = self.pixels(area), round(radius * self.zoom)
        if len(colour) == 4 or (corner and place.w * place.h < 10_000):
            self.surface.blit(_smooth_box(place.size, colour, corner), place)
        else:
            pygame.draw.rect(self.surface, colour, place, border_radius=corner)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self.box(around(centre, 2 * radius, 2 * radius), colour, radius)

    def polygon(self, corners: Sequence[Point], colour: Colour) -> None:
        pygame.draw.polygon(self.surface, colour, self._scaled(corners))
        pygame.draw.aalines(self.surface, colour, True, self._scaled(corners))

    def curve(self, points: Sequence[Point], colour: Colour) -> None:
        if len(points) > 1:
            pygame.draw.aalines(self.surface, colour, False, self._scaled(points))

    def picture(self, picture: Surface, area: FRect, smooth: bool = True) -> None:
        """As large as fits in the middle of the area."""
        place = picture.get_rect().fit(self.pixels(area))
        resize = pygame.transform.smoothscale if smooth else pygame.transform.scale
        self.surface.blit(resize(picture, place.size), place)

    def text(
        self,
        words: str,
        at: Point,
        size: float = 12,
        colour: Colour = INK,
        anchor: str = "midleft",
        bold: bool = False,
        room: float = WIDTH,
    ) -> FRect:
        """One line, cut short if it is wider than `room`. Gives the area that it took."""
        line = self._line(words, size, colour, bold, room)
        place = line.get_rect(**{anchor: (round(at[0] * self.zoom), round(at[1] * self.zoom))})
        self.surface.blit(line, place)
        return FRect([side / self.zoom for side in place])

    def badge(
        self, words: str, at: Point, fill: Colour, colour: Colour = PAGE, anchor: str = "center"
    ) -> FRect:
        width = self._line(words, 11, colour, True, WIDTH).get_width() / self.zoom
        area = FRect(0, 0, max(width + 14, 20), 20).move_to(**{anchor: at})
        self.box(area, fill, 5)
        self.text(words, area.center, 11, colour, "center", bold=True)
        return area

    def key_list(self, keys: Sequence[tuple[str, str]], at: Point) -> None:
        """Keys in a row, each with what it does."""
        x, y = at
        for key, meaning in keys:
            x = self.badge(key, (x, y), RULE, INK, "midleft").right + 5
            x = self.text(meaning, (x, y), 11, FAINT).right + 13

    def _line(self, words: str, size: float, colour: Colour, bold: bool, room: float) -> Surface:
        height = max(round(size * self.zoom), 4)
        return _rendered(words[:200], height, colour, bold, round(room * self.zoom))

    def _scaled(self, points: Sequence[Point]) -> list[Point]:
        return [(float(x) * self.zoom, float(y) * self.zoom) for x, y in points]


def around(centre: Point, width: float, height: float) -> FRect:
    return FRect(centre[0] - width / 2, centre[1] - height / 2, width, height)


def mix(base: Colour, other: Colour, share: float) -> Colour:
    return tuple(round(a + (b - a) * share) for a, b in zip(base, other, strict=True))


def figure(value: float) -> str:
    """What rounding errors leave of 0 is shown as 0."""
    return typeset(number(round(value, 9)))


@lru_cache(256)
def _smooth_box(size: tuple[int, int], colour: Colour, corner: int) -> Surface:
    """pygame's round corners are jagged, so draw them large and shrink them."""
    times = _OVERSAMPLING if corner else 1
    large = Surface((size[0] * times, size[1] * times), pygame.SRCALPHA)
    large.fill((*colour[:3], 0))
    pygame.draw.rect(large, colour, large.get_rect(), border_radius=corner * times)
    return pygame.transform.smoothscale(large, size)


@lru_cache(512)
def _rendered(words: str, height: int, colour: Colour, bold: bool, room: int) -> Surface:
    font, words = _font(height, bold), printable(words)
    while len(words) > 2 and font.size(words)[0] > room:
        words = words[:-2] + "…"
    # SDL refuses to render text that has no width.
    return font.render(words if font.size(words)[0] else " ", True, colour)


@lru_cache(64)
def _font(height: int, bold: bool) -> pygame.font.Font:
    """DejaVu Sans, which comes with matplotlib, so that every machine draws the same picture."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib
    assert matplotlib.origin
    fonts = Path(matplotlib.origin).with_name("mpl-data") / "fonts" / "ttf"
    pygame.font.init()
    return pygame.font.Font(fonts / f"DejaVuSans{'-Bold' if bold else ''}.ttf", height)

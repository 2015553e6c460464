"""The whole picture of a replay: a heading, the panels side by side, the timeline and the keys."""

from functools import lru_cache

import numpy as np
from pygame import FRect, Surface

from shail_viewer.canvas import CARD, FAINT, INK, PAGE, RED, WIDTH, Canvas, around, mix
from shail_viewer.episode import Episode
from shail_viewer.panel import draw_panel
from shail_viewer.playback import Playback

MARGIN, GAP, HEADING, LANE = 16, 12, 46, 14
PANEL_WIDTH = 290
MOST_MARKS = 400
"""Penalties marked on one lane of the timeline."""
KEYS = (
    ("Space", "pause"),
    ("← →", "step"),
    ("↑ ↓", "speed"),
    ("N", "next episode"),
    ("P", "previous"),
    ("W", "worst"),
    ("R", "restart"),
    ("Drag", "scrub"),
    ("Esc", "quit"),
)


class Screen:
    """The layout for one surface. A film has no keys to list."""

    def __init__(self, surface: Surface, playback: Playback, keys: bool) -> None:
        count = len(playback.players.all)
        self.canvas = Canvas(surface, max(WIDTH, PANEL_WIDTH * count))
        self._playback, self._keys = playback, keys
        area = self._area = self.canvas.area.inflate(-2 * MARGIN, 0)
        bottom = area.bottom - (40 if keys else 14)
        self.timeline = FRect(area.x + 76, bottom - LANE * count, area.width - 76, LANE * count)
        width, height = (area.w + GAP) / count - GAP, self.timeline.top - 14 - HEADING
        self.panels = [
            FRect(area.x + index * (width + GAP), HEADING, width, height) for index in range(count)
        ]

    def draw(self) -> None:
        canvas, playback = self.canvas, self._playback
        canvas.surface.fill(PAGE)
        status = f"episode {playback.number} ({playback.episode + 1} of {playback.episodes} kept)"
        status += f"   step {int(playback.time):,} of {playback.length:,}"
        if self._keys:
            status += "   paused" if playback.paused else f"   speed ×{playback.speed:g}"
        draw_heading(canvas, playback.players.title, playback.players.about, status)
        for area, player in zip(self.panels, playback.players.all, strict=True):
            draw_panel(canvas, area, player, player.episodes[playback.episode], playback.time)
        self._draw_timeline()
        if self._keys:
            canvas.key_list(KEYS, (MARGIN, self._area.bottom - 19))

    def is_on_timeline(self, pixel: tuple[int, int]) -> bool:
        return self.canvas.pixels(self.timeline.inflate(20, 16)).collidepoint(pixel)

    def step_at(self, pixel: tuple[int, int]) -> int:
        share = (self.canvas.point_at(pixel)[0] - self.timeline.x) / self.timeline.width
        return round(share * self._playback.length)

    def _draw_timeline(self) -> None:
        """A lane for each player, as long as its episode, with a mark for each penalty."""
        canvas, playback, area = self.canvas, self._playback, self.timeline
        step = area.width / playback.length
        episodes = [player.episodes[playback.episode] for player in playback.players.all]
        heaviest = max((size for e in episodes for _, size in penalties(e)), default=1)
        for row, (player, episode) in enumerate(zip(playback.players.all, episodes, strict=True)):
            lane = FRect(area.x, area.y + row * LANE + 1, len(episode) * step, LANE - 3)
            canvas.text(player.name, (MARGIN, lane.centery), 10, player.colour, room=70)
            canvas.box(lane, mix(CARD, FAINT, 0.08))
            played = FRect(lane.topleft, (min(playback.time * step, lane.width), lane.height))
            canvas.box(played, mix(CARD, player.colour, 0.3))
            for time, size in penalties(episode):
                width = min(max(step, 2), 6)
                height = lane.height * (0.3 + 0.7 * size / heaviest)
                canvas.box(
                    FRect(area.x + time * step - width, lane.bottom - height, width, height), RED
                )
        now = area.x + playback.time * step
        canvas.box(around((now, area.centery), 2, area.height + 6), INK)
        canvas.disc((now, area.top - 4), 4, INK)


def draw_heading(canvas: Canvas, title: str, about: str, status: str) -> None:
    y, right = HEADING / 2 + 1, canvas.area.right - MARGIN
    x = canvas.text(title, (MARGIN, y), 18, bold=True, room=380).right + 14
    right = canvas.text(status, (right, y + 2), 12, FAINT, "midright").left
    canvas.text(about, (x, y + 2), 12, FAINT, room=right - x - 20)


@lru_cache(16)
def penalties(episode: Episode) -> list[tuple[int, float]]:
    """Each negative shaping reward's time and size. A long episode keeps each stretch's worst."""
    rewards = episode.rewards["shaping"]
    stretch = -(-len(rewards) // MOST_MARKS)
    starts = np.arange(0, len(rewards), stretch)
    worst = np.minimum.reduceat(rewards, starts)
    return [(int(t) + 1, -float(r)) for t, r in zip(starts, worst, strict=True) if r < 0]

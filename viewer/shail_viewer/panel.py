"""One player's card: its scene, its action and its rewards so far."""

from pygame import FRect

from shail_viewer.action_bars import PART_ROW, draw_action
from shail_viewer.canvas import CARD, FAINT, INK, RED, RULE, Canvas, figure
from shail_viewer.episode import Episode
from shail_viewer.players import Player

_HEAD, _LEAST_FOOT, _TOTALS = 36, 76, 70


def draw_panel(canvas: Canvas, area: FRect, player: Player, episode: Episode, time: float) -> None:
    time = min(time, len(episode))
    canvas.box(area, CARD, 10)
    middle = area.y + _HEAD / 2
    name = canvas.text(
        player.name, (area.x + 12, middle), 16, player.colour, bold=True, room=area.width * 0.6
    )
    room = area.right - name.right - 22
    canvas.text(player.about, (area.right - 12, middle), 11, FAINT, "midright", room=room)

    parts = len(player.scene.environment.action_space.parts)
    below = max(min(12 + PART_ROW * parts, area.height / 2), _LEAST_FOOT)
    stage = FRect(area.x, area.y + _HEAD, area.width, area.height - _HEAD - below)
    with canvas.clipped(stage):
        player.scene.draw(canvas, stage, episode, time, player.colour)

    foot = FRect(area.x + 12, stage.bottom + 6, area.width - 24, below - 12)
    bars = FRect(foot.topleft, (foot.width - _TOTALS - 17, foot.height))
    draw_action(canvas, bars, player, episode, min(int(time), len(episode) - 1))
    canvas.box(FRect(bars.right + 8, foot.y + 6, 1, foot.height - 12), RULE)
    totals = FRect(foot.right - _TOTALS, foot.y, _TOTALS, foot.height)
    _draw_totals(canvas, totals, player, episode, int(time))


def _draw_totals(canvas: Canvas, area: FRect, player: Player, episode: Episode, steps: int) -> None:
    for row, (name, rewards) in enumerate(episode.rewards.items()):
        y = area.centery + (row - (len(episode.rewards) - 1) / 2) * 33
        total = episode.total(name, steps)
        per_step = name == "score" and player.score_per_step
        colour = RED if name == "shaping" and steps and rewards[steps - 1] < 0 else INK
        text = figure(total / max(steps, 1) if per_step else total)
        canvas.text(name, (area.right, y - 8), 10, FAINT, "midright")
        canvas.text(text, (area.right, y + 7), 14, colour, "midright", bold=True)

"""One player's card: its scene, its action probabilities and its rewards so far."""

import numpy as np
from pygame import FRect

from shail_protocol.episodes import Floats
from shail_viewer.canvas import CARD, FAINT, INK, RED, RULE, WELL, Canvas, figure, mix
from shail_viewer.episode import Episode
from shail_viewer.players import Player

MOST_BARS = 4
_HEAD, _FOOT, _TOTALS = 36, 76, 104


def draw_panel(canvas: Canvas, area: FRect, player: Player, episode: Episode, time: float) -> None:
    time = min(time, len(episode))
    canvas.box(area, CARD, 10)
    middle = area.y + _HEAD / 2
    name = canvas.text(
        player.name, (area.x + 12, middle), 16, player.colour, bold=True, room=area.width * 0.6
    )
    room = area.right - name.right - 22
    canvas.text(player.about, (area.right - 12, middle), 11, FAINT, "midright", room=room)

    stage = FRect(area.x, area.y + _HEAD, area.width, area.height - _HEAD - _FOOT)
    with canvas.clipped(stage):
        player.scene.draw(canvas, stage, episode, time, player.colour)

    foot = FRect(area.x + 12, stage.bottom + 6, area.width - 24, _FOOT - 12)
    bars = FRect(foot.topleft, (foot.width - _TOTALS - 17, foot.height))
    _draw_choices(canvas, bars, player, episode, min(int(time), len(episode) - 1))
    canvas.box(FRect(bars.right + 8, foot.y + 6, 1, foot.height - 12), RULE)
    totals = FRect(foot.right - _TOTALS, foot.y, _TOTALS, foot.height)
    _draw_totals(canvas, totals, player, episode, int(time))


def chances(player: Player, episode: Episode, step: int) -> Floats:
    """Each action's probability. An expert's action counts as certain."""
    if not player.policy:
        actions = np.arange(len(player.scene.environment.actions))
        return np.asarray(actions == episode.actions[step], float)
    legal = episode.columns["legal"][step] if "legal" in episode.columns else None
    return player.policy.predict_proba(episode.columns["features"][step], legal)


def _draw_choices(canvas: Canvas, area: FRect, player: Player, episode: Episode, step: int) -> None:
    """Where there are many actions, the one taken and the likeliest others."""
    taken, probabilities = int(episode.actions[step]), chances(player, episode, step)
    shown = list(range(len(probabilities)))
    if len(shown) > MOST_BARS:
        others = [a for a in np.argsort(-probabilities, kind="stable")[:MOST_BARS] if a != taken]
        shown = [taken, *others][: MOST_BARS if player.policy else 1]
    height = min(area.height / len(shown), 21)
    for row, action in enumerate(shown):
        y = area.centery + (row - (len(shown) - 1) / 2) * height
        ink = INK if action == taken else FAINT
        fill = player.colour if action == taken else mix(CARD, player.colour, 0.45)
        bar = FRect(area.x + area.width * 0.28, y - 4, area.width * 0.72 - 36, 8)
        name = player.scene.environment.actions[action]
        canvas.text(name, (area.x, y), 11, ink, room=bar.x - area.x - 3)
        canvas.box(bar, WELL, 4)
        if probabilities[action] >= 0.005:
            canvas.box(FRect(bar.topleft, (max(bar.w * probabilities[action], 2), 8)), fill, 4)
        if player.policy:
            canvas.text(f"{probabilities[action]:.0%}", (area.right, y), 11, ink, "midright")


def _draw_totals(canvas: Canvas, area: FRect, player: Player, episode: Episode, steps: int) -> None:
    for row, (name, rewards) in enumerate(episode.rewards.items()):
        y = area.centery + (row - (len(episode.rewards) - 1) / 2) * 26
        total = episode.total(name, steps)
        per_step = name == "score" and player.score_per_step
        colour = RED if name == "shaping" and steps and rewards[steps - 1] < 0 else INK
        text = figure(total / max(steps, 1) if per_step else total)
        number = canvas.text(text, (area.right, y), 15, colour, "midright", bold=True)
        canvas.text(name, (area.x, y + 1), 11, FAINT, room=number.x - area.x)

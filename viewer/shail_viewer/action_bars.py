"""A player's action in one state: the probabilities of choices, and numbers within their bounds."""

import numpy as np
from pygame import FRect

from shail.policies.distributions import Categorical
from shail_protocol.episodes import Floats
from shail_viewer.canvas import CARD, FAINT, INK, WELL, Canvas, Colour, figure, mix
from shail_viewer.episode import Episode, Scale
from shail_viewer.gauge import draw_gauge, is_bound
from shail_viewer.players import Player

MOST_BARS = 4
PART_ROW = 25
"""The height that a part needs to have its bounds written too."""
_LEAST_TEXT_ROW, _BAR, _VALUE = 11, 8, 52


def draw_action(canvas: Canvas, area: FRect, player: Player, episode: Episode, step: int) -> None:
    if player.scene.environment.candidates:
        _draw_candidates(canvas, area, player, episode, step)
    elif player.scene.environment.action_space.is_single_choice:
        _draw_choices(canvas, area, player, episode, step)
    else:
        _draw_parts(canvas, area, player, episode, step)


def probabilities(player: Player, episode: Episode, step: int) -> Floats:
    """Of the choices of every part, when the action was chosen. An expert's count as certain."""
    space, policy = player.scene.environment.action_space, player.policy
    if not (policy and space.choices):
        return space.one_hot(np.asarray(episode.actions[step]))[: space.logits]
    step -= step % policy.repeat
    seen = np.arange(step, -1, -policy.repeat)[: policy.history][::-1]
    features = np.asarray(episode.columns["features"][seen], float)
    inputs = policy.inputs(features, episode.actions[seen], seen == seen[0])
    legal, candidates = (
        episode.columns[name][step] if name in episode.columns else None
        for name in ("legal", "candidates")
    )
    outputs = policy.outputs(inputs[-1], legal, features[-1], candidates)
    return np.concat([Categorical(logits).mean(outputs) for logits in space.choices.values()])


def _draw_candidates(
    canvas: Canvas, area: FRect, player: Player, episode: Episode, step: int
) -> None:
    """The one taken and the likeliest others, by their places in the list."""
    taken, count = int(episode.actions[step]), int(episode.columns["legal"][step].sum())
    chances = probabilities(player, episode, step)[: len(episode.columns["legal"][step])]
    shown = _likeliest(chances, taken, min(count, MOST_BARS) if player.policy else 1)
    for place, row in zip(shown, _rows(area, len(shown)), strict=True):
        value = f"{chances[place]:.0%}" if player.policy else ""
        bar = _labelled_bar(
            canvas, row, f"{place + 1} of {count}", value, INK if place == taken else FAINT
        )
        _draw_probability(canvas, bar, chances[place], player.colour, place == taken)


def _likeliest(chances: Floats, taken: int, count: int) -> list[int]:
    others = np.argsort(-chances, kind="stable")[:count].tolist()
    return [taken, *(action for action in others if action != taken)][:count]


def _draw_choices(canvas: Canvas, area: FRect, player: Player, episode: Episode, step: int) -> None:
    """A row for each action. Where there are many, for the one taken and the likeliest others."""
    taken, chances = int(episode.actions[step]), probabilities(player, episode, step)
    shown = list(range(len(chances)))
    if len(shown) > MOST_BARS:
        shown = _likeliest(chances, taken, MOST_BARS if player.policy else 1)
    for action, row in zip(shown, _rows(area, len(shown)), strict=True):
        name = player.scene.environment.actions[action]
        value = f"{chances[action]:.0%}" if player.policy else ""
        value = "never" if _is_forbidden(player, episode, step, action) else value
        bar = _labelled_bar(canvas, row, name, value, INK if action == taken else FAINT)
        _draw_probability(canvas, bar, chances[action], player.colour, action == taken)


def _is_forbidden(player: Player, episode: Episode, step: int, action: int) -> bool:
    if not (player.policy and player.policy.never):
        return False
    features = np.asarray(episode.columns["features"][step], float)
    return bool(player.policy.rules.broken(features[None], np.array([action])).any())


def _draw_parts(canvas: Canvas, area: FRect, player: Player, episode: Episode, step: int) -> None:
    """A row for each part. A number with no bound is drawn within what any player took."""
    space, chances = player.scene.environment.action_space, probabilities(player, episode, step)
    limits = np.where(
        is_bound(space.bounds), space.bounds, (episode.scale or Scale([episode])).actions
    )
    for at, (part, row) in enumerate(zip(space.parts, _rows(area, len(space.parts)), strict=True)):
        code = float(episode.actions[step][at])
        value = part.choices[int(code)] if part.choices else figure(code)
        bar = _labelled_bar(canvas, row, part.name, value, INK)
        if not part.choices:
            low, high = limits[:, at]
            draw_gauge(canvas, bar, code, low, high, player.colour)
            if round(row.h) >= PART_ROW:
                canvas.text(figure(low), bar.move(0, 2).bottomleft, 8, FAINT, "topleft")
                canvas.text(figure(high), bar.move(0, 2).bottomright, 8, FAINT, "topright")
            continue
        width = bar.w / len(part.choices)
        for choice, chance in enumerate(chances[space.choices[at]]):
            cell = FRect(bar.x + choice * width, bar.y, max(width - 2, 1), bar.h)
            _draw_probability(canvas, cell, chance, player.colour, choice == code)


def _rows(area: FRect, count: int) -> list[FRect]:
    height = min(area.height / count, PART_ROW)
    top = area.centery - height * count / 2
    return [FRect(area.x, top + row * height, area.width, height) for row in range(count)]


def _labelled_bar(canvas: Canvas, row: FRect, name: str, value: str, ink: Colour) -> FRect:
    """Writes the two where the row is high enough, and gives the place between them."""
    height = min(_BAR, row.h * 0.7)
    bar = FRect(row.x + row.w * 0.3, row.centery - height / 2, row.w * 0.7 - _VALUE, height)
    if row.h >= _LEAST_TEXT_ROW:
        canvas.text(name, row.midleft, 11, ink, room=bar.x - row.x - 3)
        canvas.text(value, row.midright, 11, ink, "midright", room=_VALUE - 2)
    return bar


def _draw_probability(
    canvas: Canvas, bar: FRect, chance: float, colour: Colour, taken: bool
) -> None:
    canvas.box(bar, WELL, bar.h / 2)
    if chance >= 0.005 or taken:
        fill = colour if taken else mix(CARD, colour, 0.45)
        canvas.box(FRect(bar.topleft, (max(bar.w * chance, 2), bar.h)), fill, bar.h / 2)

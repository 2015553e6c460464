"""The picture that a person sees while they demonstrate."""

from typing import TYPE_CHECKING

import numpy as np
import pygame
from pygame import FRect, Surface

from shail_viewer.canvas import AMBER, CARD, FAINT, GREEN, INK, PAGE, RULE, Canvas, figure
from shail_viewer.screen import GAP, HEADING, MARGIN, draw_heading

if TYPE_CHECKING:
    from shail_viewer.teaching import Teaching

SIDE, ROW, MOST_SIGNALS = 270, 26, 5
ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}
KEYS = (
    ("Enter", "start, pause, next episode"),
    ("Backspace", "discard this episode"),
    ("+ −", "speed"),
    ("Tab", "turns or real time"),
    ("Esc", "save and finish"),
)


def draw_teaching(surface: Surface, teaching: Teaching) -> None:
    canvas, recorder = Canvas(surface), teaching.recorder
    episode, recording, area = recorder.episode, recorder.recording, canvas.area
    surface.fill(PAGE)
    pace = "turn by turn" if teaching.turns else f"{teaching.speed:.2g} steps a second"
    saved = f"{recording.earlier_pairs + recording.pairs:,} pairs saved in {recording.path.name}"
    draw_heading(canvas, recorder.environment.name, saved, f"step {len(episode):,}   {pace}")

    stage = FRect(MARGIN, HEADING, area.w - 2 * MARGIN - GAP - SIDE, area.h - HEADING - 74)
    with canvas.clipped(stage):
        phase = teaching.phase if teaching.scene.draws_between_steps else 1
        teaching.scene.draw(canvas, stage, episode, max(len(episode) - 1 + phase, 0), GREEN)
    canvas.text(_prompt(teaching), (MARGIN, stage.bottom + 19), 14, AMBER, room=area.w - 2 * MARGIN)

    side = FRect(stage.right + GAP, HEADING, SIDE, stage.height)
    canvas.box(side, CARD, 10)
    inner = side.inflate(-28, -24)
    top_of_signals = _draw_signals(canvas, inner, teaching)
    _draw_actions(canvas, FRect(inner.topleft, (inner.w, top_of_signals - inner.top)), teaching)
    canvas.key_list(KEYS, (MARGIN, area.bottom - 19))


def _prompt(teaching: Teaching) -> str:
    recorder = teaching.recorder
    if recorder.ended:
        return "Episode saved. Enter begins the next, Backspace discards it, and Esc finishes."
    if teaching.refused is not None:
        return f"{recorder.environment.actions[teaching.refused]} is not allowed here."
    if teaching.turns:
        return "Press an action's key to take one step."
    if teaching.paused:
        return f"Press Enter or an action's key to {'go on' if len(recorder.episode) else 'start'}."
    return "Waiting for an action's key." if teaching.phase == 1 else ""


def _draw_actions(canvas: Canvas, area: FRect, teaching: Teaching) -> None:
    """Each key with its action. The last one taken is lit, and illegal ones are dim."""
    recorder = teaching.recorder
    canvas.text("Actions", (area.x, area.y + 8), 13, bold=True)
    rows = max(int((area.height - 30) // ROW), 1)
    width = area.width / -(-len(teaching.keys) // rows)
    for place, (key, action) in enumerate(sorted(teaching.keys.items(), key=lambda pair: pair[1])):
        x, y = area.x + place // rows * width, area.y + 38 + place % rows * ROW
        name, allowed = pygame.key.name(key), recorder.allows(action)
        lit = recorder.episode.actions[-1:] == [action]
        fill, ink = (GREEN, PAGE) if lit else (RULE, INK if allowed else FAINT)
        badge = canvas.badge(ARROWS.get(name, name.title()), (x, y), fill, ink, "midleft")
        words = recorder.environment.actions[action]
        words += "  (or no key)" if action == teaching.idle and not teaching.turns else ""
        room = x + width - badge.right - 10
        canvas.text(words, (badge.right + 8, y), 13, INK if allowed else RULE, room=room)


def _draw_signals(canvas: Canvas, area: FRect, teaching: Teaching) -> float:
    """This episode's totals, at the foot of the area. Gives the height at which they start."""
    recorder = teaching.recorder
    signals = [s.name for s in recorder.environment.signals if not s.score_only][:MOST_SIGNALS]
    top = area.bottom - 22 * (len(signals) + 1)
    if signals:
        canvas.text("This episode", (area.x, top + 8), 13, bold=True)
    for row, name in enumerate(signals, 1):
        y, total = top + 12 + 22 * row, np.sum(recorder.episode.columns[name][1:], dtype=float)
        canvas.text(name, (area.x, y), 12, FAINT, room=area.width - 70)
        canvas.text(figure(total), (area.right, y), 13, INK, "midright", bold=True)
    return top

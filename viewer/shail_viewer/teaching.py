"""What the keys do while a person demonstrates."""

from dataclasses import dataclass, field

import pygame
from pygame import Surface
from pygame.event import Event

from shail_viewer.bindings import ENTER, FASTER, SLOWER, bind_keys, find_action
from shail_viewer.recorder import Recorder
from shail_viewer.scenes import choose_scene
from shail_viewer.scenes.scene import Scene
from shail_viewer.teaching_screen import draw_teaching
from shail_viewer.window import run_window

SLOWEST, USUAL_SPEED, FASTEST = 0.5, 5, 60
"""Steps a second."""
WINDOW = 1120, 700


@dataclass
class Teaching:
    """In real time, each tick takes the key last pressed since the tick before, or else the key
    that is held, or else the idle action. With no idle action it repeats the last one.

    Turn by turn, each press takes one step.
    """

    recorder: Recorder
    scene: Scene
    keys: dict[int, int]
    idle: int | None
    speed: float
    turns: bool
    paused: bool = True
    refused: int | None = None
    """The action last asked for, if it was illegal."""
    phase: float = 1
    """How much of the time to the next tick has gone."""
    _pressed: int | None = None
    _held: list[int] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        recorder: Recorder,
        keys: str | None = None,
        idle: str | None = None,
        speed: float | None = None,
        turns: bool = False,
    ) -> Teaching:
        """From the flags of `shail record`. With no speed and no idle action, it takes turns."""
        environment = recorder.environment
        scene = choose_scene(environment, recorder.episode)
        idle, speed = idle or environment.idle_action, speed or scene.teaching_speed
        idle_action = find_action(environment, idle) if idle else None
        bindings, turns = bind_keys(environment, keys, idle_action), turns or not (speed or idle)
        return cls(recorder, scene, bindings, idle_action, speed or USUAL_SPEED, turns)

    def handle(self, event: Event) -> None:
        if event.type == pygame.KEYDOWN and event.key in self.keys:
            self._held.append(event.key)
            self._ask_for(self.keys[event.key])
        elif event.type == pygame.KEYDOWN:
            self._control(event.key)
        elif event.type == pygame.KEYUP:
            self._held = [key for key in self._held if key != event.key]
        elif event.type == pygame.WINDOWFOCUSLOST:
            self._pause()

    def advance(self, seconds: float) -> None:
        phase = self.phase + seconds * (USUAL_SPEED if self.turns else self.speed)
        self.phase = min(phase, 1)
        due = phase >= 1 and not (self.turns or self.paused)
        if due and (action := self._choice()) is not None:
            self._step(action)
            self.phase = min(phase - 1, 0.5)

    def draw(self, surface: Surface) -> None:
        draw_teaching(surface, self)

    def _ask_for(self, action: int) -> None:
        if self.recorder.ended:
            return
        if not self.recorder.allows(action):
            self.refused = action
        elif self.turns:
            self._step(action)
        else:
            self._pressed, self.paused = action, False

    def _choice(self) -> int | None:
        """The action for this tick, or None if there is no legal one until a key is pressed."""
        taken = self.recorder.episode.actions
        unasked = self.idle if self.idle is not None else taken[-1] if taken else None
        wishes = [self._pressed, *(self.keys[key] for key in reversed(self._held)), unasked]
        return next((action for action in wishes if self.recorder.allows(action)), None)

    def _step(self, action: int) -> None:
        self.recorder.step(action)
        self._pressed, self.refused, self.phase = None, None, 0

    def _pause(self) -> None:
        self.paused, self._pressed, self.refused, self.phase = True, None, None, 1

    def _control(self, key: int) -> None:
        if key == pygame.K_BACKSPACE:
            self.recorder.discard()
            self._pause()
        elif key in ENTER and self.recorder.ended:
            self.recorder.begin()
            self._pause()
        elif key in ENTER:
            self.paused = not self.paused
        elif key == pygame.K_TAB:
            self.turns = not self.turns
            self._pause()
        elif key in FASTER + SLOWER:
            self.speed = min(max(self.speed * (1.25 if key in FASTER else 0.8), SLOWEST), FASTEST)


def teach(teaching: Teaching) -> None:
    """However this ends, the episode under way is kept as far as it came."""
    try:
        run_window(teaching, f"recording {teaching.recorder.environment.name}", WINDOW)
    finally:
        teaching.recorder.keep()

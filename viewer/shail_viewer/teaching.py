"""When steps are taken while a person demonstrates, and with which action."""

from dataclasses import dataclass
from typing import Self

import pygame

from shail_viewer.bindings import make_controls
from shail_viewer.controls import ChoiceControl, Control, NumberControl
from shail_viewer.keys import ENTER, FASTER, SLOWER
from shail_viewer.recorder import Recorder
from shail_viewer.scenes import choose_scene
from shail_viewer.scenes.scene import Scene

SLOWEST, CHOICE_SPEED, NUMBER_SPEED, FASTEST = 0.5, 5, 15, 60
"""Steps a second. People steer a number more smoothly than they make choices."""


@dataclass
class Teaching:
    """In real time, each tick takes what the controls ask for.

    Turn by turn, a single choice takes a step at each press. Any other action is set up first,
    and Enter takes it.
    """

    recorder: Recorder
    scene: Scene
    controls: list[Control]
    speed: float
    turns: bool
    paused: bool = True
    refused: str = ""
    """The choice last asked for, if it was illegal."""
    phase: float = 1
    """How much of the time to the next tick has gone."""

    @classmethod
    def of(
        cls,
        recorder: Recorder,
        keys: str | None = None,
        idle: str | None = None,
        speed: float | None = None,
        turns: bool = False,
        ranges: str | None = None,
    ) -> Self:
        """From the flags of `shail record`. With no speed and nothing idle, it takes turns."""
        environment = recorder.environment
        scene = choose_scene(environment, recorder.episode)
        controls = make_controls(environment, keys, idle, ranges)
        idling = [control for control in controls if control.idle is not None]
        speed = speed or scene.teaching_speed
        usual = NUMBER_SPEED if any(isinstance(c, NumberControl) for c in idling) else CHOICE_SPEED
        return cls(recorder, scene, controls, speed or usual, turns or not (speed or idling))

    @property
    def is_single_choice(self) -> bool:
        return self.recorder.environment.action_space.is_single_choice

    @property
    def takes_turns(self) -> bool:
        """Whether the next step waits for the person."""
        return self.turns

    def touch(self) -> None:
        """The person has laid a hand on a control."""

    def codes(self) -> list[float | None]:
        """What each part would take now. None stands for a part with no legal choice asked for."""
        return [
            next((c for c in control.wishes(self.turns) if self.recorder.allows(at, c)), None)
            for at, control in enumerate(self.controls)
        ]

    def press(self, key: int) -> None:
        at = next((at for at, control in enumerate(self.controls) if key in control.keys), None)
        if at is None:
            self._command(key)
        elif not self.recorder.ended:
            self.touch()
            self._ask(at, key)

    def release(self, key: int) -> None:
        for control in self.controls:
            control.release(key)

    def advance(self, seconds: float) -> None:
        for control in self.controls:
            if isinstance(control, NumberControl):
                control.advance(seconds)
        phase = self.phase + seconds * (CHOICE_SPEED if self.takes_turns else self.speed)
        self.phase = min(phase, 1)
        if phase >= 1 and not (self.takes_turns or self.paused) and self._step():
            self.phase = min(phase - 1, 0.5)

    def pause(self) -> None:
        self.paused, self.refused, self.phase = True, "", 1
        for control in self.controls:
            control.forget_press()

    def _ask(self, at: int, key: int) -> None:
        control, self.refused = self.controls[at], ""
        if isinstance(control, ChoiceControl) and not self.recorder.allows(at, control.keys[key]):
            self.refused = control.part.choices[control.keys[key]]
            control.hold(key)
        elif not self.turns:
            control.press(key)
            self.paused = False
        elif self.is_single_choice:
            control.last = control.keys[key]
            self._step()
        else:
            control.select(key)

    def _step(self) -> bool:
        codes = [code for code in self.codes() if code is not None]
        if self.recorder.ended or len(codes) < len(self.controls):
            return False
        self.recorder.step(codes)
        for control, code in zip(self.controls, codes, strict=True):
            control.taken(code)
        self.refused, self.phase = "", 0
        return True

    def _command(self, key: int) -> None:
        if key == pygame.K_BACKSPACE:
            self.recorder.discard()
            self._restart()
        elif key in ENTER and self.recorder.ended:
            self.recorder.begin()
            self._restart()
        elif key in ENTER and self.takes_turns and not self.is_single_choice:
            self._step()
        elif key in ENTER:
            self.paused = not self.paused
        elif key == pygame.K_TAB:
            self.turns = not self.turns
            self.pause()
        elif key in FASTER + SLOWER:
            self.speed = min(max(self.speed * (1.25 if key in FASTER else 0.8), SLOWEST), FASTEST)

    def _restart(self) -> None:
        self.pause()
        for control in self.controls:
            control.last = control.start

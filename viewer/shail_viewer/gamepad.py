"""Gamepads: their sticks push numbers, and their buttons stand for keys."""

from collections.abc import Sequence
from math import copysign

import pygame
from pygame._sdl2 import controller  # Unlike pygame.joystick, it numbers every make alike.
from pygame.event import Event

from shail_viewer.controls import ChoiceControl, Control, NumberControl

AXES = {
    pygame.CONTROLLER_AXIS_LEFTX: "left stick ↔",
    pygame.CONTROLLER_AXIS_LEFTY: "left stick ↕",
    pygame.CONTROLLER_AXIS_RIGHTX: "right stick ↔",
    pygame.CONTROLLER_AXIS_RIGHTY: "right stick ↕",
    pygame.CONTROLLER_AXIS_TRIGGERRIGHT: "right trigger",
    pygame.CONTROLLER_AXIS_TRIGGERLEFT: "left trigger",
}
DEAD_ZONE = 0.12
"""A stick at rest is seldom at its very centre."""
_FULL_TILT = 2**15 - 1
_DOWNWARD = (pygame.CONTROLLER_AXIS_LEFTY, pygame.CONTROLLER_AXIS_RIGHTY)
_FIXED_BUTTONS = {
    pygame.CONTROLLER_BUTTON_DPAD_LEFT: pygame.K_LEFT,
    pygame.CONTROLLER_BUTTON_DPAD_RIGHT: pygame.K_RIGHT,
    pygame.CONTROLLER_BUTTON_DPAD_UP: pygame.K_UP,
    pygame.CONTROLLER_BUTTON_DPAD_DOWN: pygame.K_DOWN,
    pygame.CONTROLLER_BUTTON_START: pygame.K_RETURN,
}
_CHOICE_BUTTONS = {
    pygame.CONTROLLER_BUTTON_A: "A",
    pygame.CONTROLLER_BUTTON_B: "B",
    pygame.CONTROLLER_BUTTON_X: "X",
    pygame.CONTROLLER_BUTTON_Y: "Y",
    pygame.CONTROLLER_BUTTON_LEFTSHOULDER: "LB",
    pygame.CONTROLLER_BUTTON_RIGHTSHOULDER: "RB",
}


class Gamepads:
    """All that are plugged in, now or later."""

    def __init__(self, controls: Sequence[Control]) -> None:
        controller.init()
        self._open: dict[int, controller.Controller] = {}
        numbers, axes = [c for c in controls if isinstance(c, NumberControl)], list(AXES)
        self._numbers = {axes[c.axis]: c for c in numbers if c.axis is not None}
        keys = [key for c in controls if isinstance(c, ChoiceControl) for key in c.keys]
        spare = [key for key in keys if key not in _FIXED_BUTTONS.values()]
        self._keys = _FIXED_BUTTONS | dict(zip(_CHOICE_BUTTONS, spare, strict=False))

    @property
    def connected(self) -> bool:
        return bool(self._open)

    def button_for(self, key: int) -> str:
        """The name of the button that stands for a choice's key, if one does."""
        names = (name for button, name in _CHOICE_BUTTONS.items() if self._keys.get(button) == key)
        return next(names, "") if self.connected else ""

    def translate(self, event: Event) -> Event:
        """Follow the sticks, and give a button's event as its key's. Others come back unchanged."""
        match event.type:
            case pygame.CONTROLLERDEVICEADDED:
                pad = controller.Controller(event.device_index)
                self._open[pad.as_joystick().get_instance_id()] = pad
            case pygame.CONTROLLERDEVICEREMOVED:
                self._open.pop(event.instance_id, None)
                for number in self._numbers.values():
                    number.stick = 0
            case pygame.CONTROLLERAXISMOTION if event.axis in self._numbers:
                number, tilt = self._numbers[event.axis], min(abs(event.value) / _FULL_TILT, 1)
                sign = number.axis_sign * (-1 if event.axis in _DOWNWARD else 1)
                beyond = max(tilt - DEAD_ZONE, 0) / (1 - DEAD_ZONE)
                number.stick = copysign(beyond, sign * event.value)
            case pygame.CONTROLLERBUTTONDOWN if event.button in self._keys:
                return Event(pygame.KEYDOWN, key=self._keys[event.button])
            case pygame.CONTROLLERBUTTONUP if event.button in self._keys:
                return Event(pygame.KEYUP, key=self._keys[event.button])
        return event

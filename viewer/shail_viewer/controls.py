"""What a person has asked of each part of an action, by key, mouse or gamepad."""

from dataclasses import dataclass, field
from math import floor, log10

import numpy as np

from shail_protocol.actions import ActionPart

NOTCHES = 20
"""The presses that move a real number from one end of its range to the other."""
SWEEP_DELAY, SWEEP_SECONDS = 0.3, 2
"""A key that is held this long starts to move a number, and crosses its range in that time."""


@dataclass
class ChoiceControl:
    """Prefers the choice last pressed, then one that is held, and then the idle one.

    With no idle choice, or turn by turn, the last choice stays.
    """

    part: ActionPart
    keys: dict[int, int]
    """From key codes to the codes of choices."""
    idle: int | None
    start: int | None = None
    """The choice as an episode begins. With none, it waits for a key."""
    last: int | None = field(init=False)
    _pressed: int | None = None
    _held: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.last = self.start

    @property
    def _is_switch(self) -> bool:
        """Whether it stays, and has one key, which must then also turn it off."""
        return self.idle is None and self.start is not None and len(self.keys) == 1

    @property
    def _off(self) -> int | None:
        return self.start if self._is_switch else self.idle

    def hold(self, key: int) -> None:
        self._held.append(key)

    def press(self, key: int) -> None:
        if self._is_switch:
            self.select(key)
        else:
            self.hold(key)
            self._pressed = self.keys[key]

    def select(self, key: int) -> None:
        """Pressing the key of the selected choice again turns it off."""
        again = self.keys[key] == self.last and self._off is not None
        self.last = self._off if again else self.keys[key]

    def release(self, key: int) -> None:
        self._held = [held for held in self._held if held != key]

    def wishes(self, turns: bool) -> list[int]:
        """The choices asked for, the most wanted first."""
        held = [self.keys[key] for key in reversed(self._held)]
        unasked = self.last if self.idle is None else self.idle
        wishes = [self.last] if turns else [self._pressed, *held, unasked]
        return [code for code in (*wishes, self._off) if code is not None]

    def taken(self, code: float) -> None:
        self.last, self._pressed = int(code), None

    def forget_press(self) -> None:
        self._pressed = None


@dataclass
class NumberControl:
    """A number from `low` to `high`. The mouse sets it outright, and keys or a stick push it.

    In real time, one with an idle value is as far from that as it is pushed, and springs back.
    Any other moves while it is pushed, and stays where it is left.
    """

    part: ActionPart
    keys: dict[int, int]
    """From key codes to directions: −1 or 1."""
    idle: float | None
    low: float
    high: float
    start: float
    last: float = field(init=False)
    axis: int | None = None
    """Its place among a gamepad's axes. The mouse moves the first two as well."""
    axis_sign: int = 1
    stick: float = 0
    """From −1 to 1."""
    _pointed: float | None = None
    _pressed: float | None = None
    _held: dict[int, float] = field(default_factory=dict)
    """For each key that is down, the seconds since it was pressed."""

    def __post_init__(self) -> None:
        self.last = self.start

    def press(self, key: int) -> None:
        self._pressed = self._pushed(self.keys[key])
        self.select(key)

    def select(self, key: int) -> None:
        self._held[key] = 0
        notch = 1 if self.part.kind == "WHOLE" else (self.high - self.low) / NOTCHES
        self.last = self._rounded(self.last + self.keys[key] * notch)

    def release(self, key: int) -> None:
        self._held.pop(key, None)

    def point(self, share: float | None) -> None:
        """The mouse holds it this share of the way from `low` to `high`, or else has let go."""
        if share is None:
            self._pointed = None
        else:
            value = self._rounded(self.low + share * (self.high - self.low))
            self._pointed = self._pressed = self.last = value

    def advance(self, seconds: float) -> None:
        self._held = {key: time + seconds for key, time in self._held.items()}
        push = self.stick + sum(self.keys[k] for k, t in self._held.items() if t > SWEEP_DELAY)
        moved = self.last + push * (self.high - self.low) * seconds / SWEEP_SECONDS
        self.last = min(max(moved, self.low), self.high)

    def wishes(self, turns: bool) -> list[float]:
        if turns or self.idle is None:
            return [self._rounded(self.last)]
        push = self.keys[next(reversed(self._held))] if self._held else self.stick
        wishes = self._pointed, self._pressed, self._pushed(push)
        return [value for value in wishes if value is not None]

    def taken(self, value: float) -> None:
        self._pressed = None
        if self.idle is not None:  # Any other keeps its fraction, so that a slow push adds up.
            self.last = value

    def forget_press(self) -> None:
        self._pressed = None

    def _pushed(self, push: float) -> float | None:
        if self.idle is None or not push:
            return self.idle
        bound = self.high if push > 0 else self.low
        return self._rounded(self.idle + abs(push) * (bound - self.idle))

    def _rounded(self, value: float) -> float:
        """To about a thousandth of the range, which no hand can better, so that files read well."""
        digits = 0 if self.part.kind == "WHOLE" else 3 - floor(log10(self.high - self.low or 1))
        return float(np.clip(round(value, digits), self.low, self.high)) + 0.0  # −0 + 0 is 0.


type Control = ChoiceControl | NumberControl

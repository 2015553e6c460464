"""A control for each part of an action, from the flags of `shail record` and from defaults."""

from math import inf, isfinite

import pygame

from shail.data.vocabulary import to_number
from shail_protocol.actions import ActionPart
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError
from shail_viewer.controls import ChoiceControl, Control, NumberControl
from shail_viewer.flags import by_part, find_choice
from shail_viewer.gamepad import AXES
from shail_viewer.gauge import is_bound
from shail_viewer.keys import bind_keys, is_button

STAYS = "last"
"""In `--idle`, for a part that stays as it was left."""
_REACH = {"REAL": 1, "WHOLE": 100}
"""How far the controls take a number that has no bound."""
_ARROWS = (pygame.K_LEFT, pygame.K_RIGHT), (pygame.K_DOWN, pygame.K_UP)


def make_controls(
    environment: Environment, keys: str | None, idle: str | None, ranges: str | None
) -> list[Control]:
    space, bound = environment.action_space, bind_keys(environment, keys)
    limits = by_part("--range", ranges, space)
    if chosen := [space.names[at] for at in space.choices if limits.get(at)]:
        raise ShailError(f"--range is for numbers, and {chosen[0]} is a choice. Leave it out.")
    if space.is_single_choice:
        return [_single_choice(space.parts[0], bound[0], idle or environment.idle_action)]

    idles, controls = by_part("--idle", idle, space), list[Control]()
    for at, part in enumerate(space.parts):
        if part.choices:
            code = _idle_choice(part, idles.get(at) or ("0" if is_button(part) else STAYS))
            controls.append(ChoiceControl(part, bound[at], code, start=code or 0))
        else:
            controls.append(_number(part, bound[at], idles.get(at), limits.get(at)))
    _assign_axes([control for control in controls if isinstance(control, NumberControl)])
    return controls


def _single_choice(part: ActionPart, keys: dict[int, int], idle: str) -> ChoiceControl:
    code = _idle_choice(part, idle or STAYS)
    if code is not None and code not in keys.values():
        keys.setdefault(pygame.K_SPACE, code)
    return ChoiceControl(part, keys, code)


def _idle_choice(part: ActionPart, text: str) -> int | None:
    return None if text == STAYS and STAYS not in part.choices else find_choice(part, text)


def _number(
    part: ActionPart, keys: dict[int, int], idle: str | None, limits: str | None
) -> NumberControl:
    """By default, a number that may be negative or positive springs back to 0."""
    low, high = _parse_range(part, limits) if limits else _default_range(part)
    rest = None
    if idle and idle != STAYS:
        rest = _parse_number("--idle", part, idle, low, high)
    elif not idle and low < 0 < high:
        rest = 0.0
    start = rest if rest is not None else 0 if low <= 0 <= high else (low + high) / 2
    directions = {key: 2 * place - 1 for key, place in keys.items()}
    return NumberControl(part, directions, rest, low, high, start)


def _default_range(part: ActionPart) -> tuple[float, float]:
    low, high = part.bounds
    origin, reach = min(max(0, low), high), _REACH[part.kind]
    return (
        float(low if is_bound(low) else origin - reach),
        float(high if is_bound(high) else origin + reach),
    )


def _parse_range(part: ActionPart, text: str) -> tuple[float, float]:
    ends = [_parse_number("--range", part, end, *part.bounds) for end in text.split(":")]
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < inf:
        raise ShailError(f"--range gives {text!r} for {part.name}. Write LOW:HIGH, such as -5:5.")
    return ends[0], ends[1]


def _parse_number(flag: str, part: ActionPart, text: str, low: float, high: float) -> float:
    value, whole = to_number(text), part.kind == "WHOLE"
    if not (isfinite(value) and low <= value <= high) or (whole and not value.is_integer()):
        raise ShailError(
            f"{flag} gives {text!r} for {part.name}. "
            f"Give a {'whole ' if whole else ''}number from {low:g} to {high:g}."
        )
    return value


def _assign_axes(numbers: list[NumberControl]) -> None:
    """The mouse and the left stick go as the arrow keys do. Other numbers take the axes left."""
    for axis, (back, forth) in enumerate(_ARROWS):
        for control in numbers:
            if control.keys.keys() == {back, forth}:
                control.axis, control.axis_sign = axis, control.keys[forth]
    free = sorted(set(range(len(AXES))) - {control.axis for control in numbers})
    for control, axis in zip([c for c in numbers if c.axis is None], free, strict=False):
        control.axis = axis

"""Which key takes which action."""

from string import ascii_lowercase

import pygame

from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, UnknownNameError, listing

FASTER = (pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
SLOWER = (pygame.K_MINUS, pygame.K_KP_MINUS)
ENTER = (pygame.K_RETURN, pygame.K_KP_ENTER)
_RESERVED = (*FASTER, *SLOWER, *ENTER, pygame.K_ESCAPE, pygame.K_BACKSPACE, pygame.K_TAB)
_SPARE_KEYS = "1234567890" + ascii_lowercase


def find_action(environment: Environment, text: str) -> int:
    """From an action's name or number to its place among the actions."""
    places = {
        str(environment.first_action + place): place for place in range(len(environment.actions))
    }
    places |= {name.lower(): place for place, name in enumerate(environment.actions)}
    if text.strip().lower() not in places:
        raise UnknownNameError.among("action", text.strip(), environment.actions)
    return places[text.strip().lower()]


def bind_keys(environment: Environment, wishes: str | None, idle: int | None) -> dict[int, int]:
    """From key codes to actions. pygame's display must be initialised.

    `wishes` is `ACTION=KEY,...`, which changes those keys, or `KEY,...` with one for each action.
    """
    count = len(environment.actions)
    names = list(environment.keys) or _default_keys(environment.actions)
    parts = [part.strip() for part in wishes.split(",")] if wishes else []
    if parts and not any("=" in part for part in parts):
        if len(parts) != count:
            raise ShailError(
                f"--keys gives {len(parts)} keys for the {count} actions "
                f"{listing(environment.actions)}. Give one for each, or write ACTION=KEY."
            )
        names = parts
    else:
        for wanted, _, key in (part.partition("=") for part in parts if part):
            names[find_action(environment, wanted)] = key.strip()

    keys: dict[int, int] = {}
    for action, name in enumerate(names):
        if name and keys.setdefault(code := _key_code(name), action) != action:
            both = f"{environment.actions[keys[code]]} and {environment.actions[action]}"
            raise ShailError(f"The key {name!r} would take both {both}. Change one with --keys.")
    if not keys:
        raise ShailError("No action has a key. Give some with --keys ACTION=KEY,ACTION=KEY.")
    if idle is not None and idle not in keys.values():
        keys.setdefault(pygame.K_SPACE, idle)
    return keys


def _default_keys(actions: tuple[str, ...]) -> list[str]:
    """The actions' own names if all are keys, such as 0 or left. Otherwise 1, 2, 3 and so on."""
    names = [action.lower() for action in actions]
    if set(names) <= {*_SPARE_KEYS, "left", "right", "up", "down"}:
        return names
    return [*_SPARE_KEYS, *[""] * len(actions)][: len(actions)]


def _key_code(name: str) -> int:
    try:
        code = pygame.key.key_code(name.lower())
    except ValueError:
        raise ShailError(
            f"There is no key called {name!r}. With --keys, give a letter, a digit, "
            "or a name such as left, up or space."
        ) from None
    if code in _RESERVED:
        raise ShailError(f"The key {name!r} controls the recording. Choose another with --keys.")
    return code

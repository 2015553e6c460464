"""Which keys work which part of an action: those of `--keys`, and defaults for the rest."""

from collections.abc import Sequence
from string import ascii_lowercase

import pygame

from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, listing
from shail_viewer.flags import by_choice, by_part

FASTER = (pygame.K_PLUS, pygame.K_EQUALS, pygame.K_KP_PLUS)
SLOWER = (pygame.K_MINUS, pygame.K_KP_MINUS)
ENTER = (pygame.K_RETURN, pygame.K_KP_ENTER)
_RESERVED = (*FASTER, *SLOWER, *ENTER, pygame.K_ESCAPE, pygame.K_BACKSPACE, pygame.K_TAB)
_SPARE_KEYS = tuple("1234567890" + ascii_lowercase)
_BUTTON_KEYS = ("space", *"zxcvbnm", *_SPARE_KEYS)
_PAIRS = ("left/right", "down/up", "a/d", "s/w", "j/l", "k/i", "f/h", "g/t")


def bind_keys(environment: Environment, flag: str | None) -> list[dict[int, int]]:
    """For each part, from key codes to choices, or to 0 and 1 for a number's lower and higher.

    pygame's display must be initialised.
    """
    space = environment.action_space
    names = [_action_keys(environment, flag)] if space.is_single_choice else _part_keys(space, flag)
    bound: list[dict[int, int]] = [{} for _ in space.parts]
    uses: dict[int, str] = {}
    for part, part_names, keys in zip(space.parts, names, bound, strict=True):
        for place, (name, label) in enumerate(zip(part_names, _labels(part), strict=True)):
            if not name:
                continue
            use = label if space.is_single_choice else f"{part.name} {label}"
            if uses.setdefault(code := _key_code(name), use) != use:
                raise ShailError(
                    f"The key {name!r} would take both {uses[code]} and {use}. "
                    "Change one with --keys."
                )
            keys[code] = place
    if not uses and not len(space.numbers):
        raise ShailError("No action has a key. Give some with --keys ACTION=KEY,ACTION=KEY.")
    return bound


def is_button(part: ActionPart) -> bool:
    """Whether the part is only off or on."""
    return [name.lower() for name in part.choices] in (["0", "1"], ["false", "true"], ["off", "on"])


def is_stick(part: ActionPart) -> bool:
    """Whether the part is a number that goes both ways from 0."""
    low, high = part.bounds
    return low < 0 < high


def _action_keys(environment: Environment, flag: str | None) -> list[str]:
    """A single choice takes `ACTION=KEY,...`, or `KEY,...` with one for each action."""
    (part,) = environment.action_space.parts
    names = list(environment.keys) or _default_keys(part, taken=set())
    wanted = by_choice("--keys", flag, part)
    return [wanted.get(code, name) for code, name in enumerate(names)]


def _part_keys(space: ActionSpace, flag: str | None) -> list[list[str]]:
    """Any other action takes `PART=KEY/KEY,...`. Parts that it leaves out get free keys.

    Choices that are named by keys pick first, and then sticks, which so get the arrows.
    """
    wanted = by_part("--keys", flag, space)
    names = {at: _split_keys(space.parts[at], keys) for at, keys in wanted.items()}

    def precedence(at: int) -> tuple[bool, bool, bool]:
        part = space.parts[at]
        return not _is_named_by_keys(part), bool(part.choices), not is_stick(part)

    for at in sorted(set(range(len(space.parts))) - set(names), key=precedence):
        part, taken = space.parts[at], {key.lower() for keys in names.values() for key in keys}
        if is_button(part):
            names[at] = ["", next((key for key in _BUTTON_KEYS if key not in taken), "")]
        else:
            names[at] = _default_keys(part, taken)
    return [names[at] for at in range(len(space.parts))]


def _split_keys(part: ActionPart, text: str) -> list[str]:
    keys, labels = [key.strip() for key in text.split("/")], _labels(part)
    if len(keys) == 1 and (is_button(part) or not text):
        return [""] * (len(labels) - 1) + keys
    if len(keys) != len(labels):
        raise ShailError(
            f"--keys gives {text!r} for {part.name}. Give {len(labels)} keys with / between them, "
            f"for {listing(labels)}."
        )
    return keys


def _default_keys(part: ActionPart, taken: set[str]) -> list[str]:
    """A number gets a pair. Choices get their own names if all are keys, and else 1, 2, 3, …"""
    if not part.choices:
        pairs = (pair.split("/") for pair in _PAIRS)
        return next((pair for pair in pairs if taken.isdisjoint(pair)), ["", ""])
    names = [choice.lower() for choice in part.choices]
    if _is_named_by_keys(part) and taken.isdisjoint(names):
        return names
    return [*(key for key in _SPARE_KEYS if key not in taken), *[""] * len(names)][: len(names)]


def _is_named_by_keys(part: ActionPart) -> bool:
    keys = {*_SPARE_KEYS, "left", "right", "up", "down"}
    return bool(part.choices) and all(choice.lower() in keys for choice in part.choices)


def _labels(part: ActionPart) -> Sequence[str]:
    return part.choices or ("lower", "higher")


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

"""Reading the flags of `shail record` that say something of each action, or of each part."""

from collections.abc import Callable, Sequence
from functools import partial

from shail.data.vocabulary import to_number
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.errors import ShailError, UnknownNameError, listing


def by_part(flag: str, text: str | None, space: ActionSpace) -> dict[int, str]:
    """From `PART=VALUE,...`, or from `VALUE,...` with one for each part."""
    return _by_place(flag, text, space.names, partial(_find_part, space), ("values", "parts"))


def by_choice(flag: str, text: str | None, part: ActionPart) -> dict[int, str]:
    """From `ACTION=KEY,...`, or from `KEY,...` with one for each action."""
    return _by_place(flag, text, part.choices, partial(find_choice, part), ("keys", "actions"))


def find_choice(part: ActionPart, text: str) -> int:
    """From a choice's name or value to its code."""
    codes: dict[str | float, int] = {v: code for code, v in enumerate(part.values.tolist())}
    codes |= {name.lower(): code for code, name in enumerate(part.choices)}
    for wanted in text.strip().lower(), to_number(text):
        if wanted in codes:
            return codes[wanted]
    raise UnknownNameError.among(part.name, text.strip(), part.choices)


def _find_part(space: ActionSpace, name: str) -> int:
    names = [known.lower() for known in space.names]
    if name.lower() not in names:
        raise UnknownNameError.among("part of the action", name, space.names)
    return names.index(name.lower())


def _by_place(
    flag: str,
    text: str | None,
    names: Sequence[str],
    find: Callable[[str], int],
    nouns: tuple[str, str],
) -> dict[int, str]:
    entries = [entry.strip() for entry in text.split(",")] if text else []
    if not entries or any("=" in entry for entry in entries):
        pairs = (entry.partition("=") for entry in entries if entry)
        return {find(name.strip()): value.strip() for name, _, value in pairs}
    if len(entries) != len(names):
        raise ShailError(
            f"{flag} gives {len(entries)} {nouns[0]} for the {len(names)} {nouns[1]} "
            f"{listing(names)}. Give one for each, or name them, as in {flag} {names[0]}=..."
        )
    return dict(enumerate(entries))

"""Options travel as text. This reads them, for our own domains and for the adapters."""

import json
from collections.abc import Iterable, Mapping
from math import inf, isfinite
from typing import Any, cast

import msgspec

from shail_protocol.environment import Option
from shail_protocol.errors import ShailError, UnknownNameError

_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}


def require_known(given: Iterable[str], known: Iterable[str]) -> None:
    names = list(known)
    for name in given:
        if name not in names:
            raise UnknownNameError.among("option", name, names)


def read_option[T](name: str, text: str, kind: type[T], low: float = -inf, high: float = inf) -> T:
    """The text as a str, bool, int or float. A number is finite, and within the limits.

    The error does not quote the text, which may be an operator's.
    """
    if kind is str:
        return cast(T, text)
    try:
        value: Any = msgspec.convert(text, bool, strict=False) if kind is bool else _number(text)
        if isfinite(value) and low <= value <= high and (kind is float or value == int(value)):
            return cast(T, cast(Any, kind)(value))
    except ValueError, OverflowError:
        pass
    limits = f" from {low:.15g} to {high:.15g}" if (low, high) != (-inf, inf) else ""
    raise ShailError(f"The option {name} has a wrong value. Give {_KINDS[kind]}{limits}.")


def read_options(
    given: Mapping[str, str], limits: Mapping[Option, tuple[float, float]]
) -> list[float]:
    """The value of each option, which must lie in its limits and have their type."""
    require_known(given, (option.name for option in limits))
    return [
        read_option(option.name, given.get(option.name, option.default_value), type(low), low, high)
        for option, (low, high) in limits.items()
    ]


def parse(text: str) -> Any:
    """For an option of no declared type: JSON, or else the text itself.

    True, false and none may have any letter case.
    """
    try:
        return json.loads(
            {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
        )
    except ValueError, RecursionError:
        return text


def _number(text: str) -> float:
    """Digits stay an int, which keeps every one of them."""
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)

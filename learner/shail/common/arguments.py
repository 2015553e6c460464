"""Checks on what callers pass, so that a slip gets a message and not a traceback."""

from numbers import Real
from typing import Any, cast

from shail_protocol.errors import ShailError
from shail_protocol.plugins import load_code, names_code

_MAKERS = {
    "Simulator": "shail.connect(ENV)",
    "Demonstrations": "shail.load_demonstrations(FILE, sim) or shail.Demonstrations(...)",
    "Run": "shail.train(...) or shail.load_run(FOLDER)",
}


def number(name: str, value: object, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= cast(float, value) <= high):
        raise ShailError(f"{name} is {value!r}. Give a number from {low:g} to {high:g}.")
    return float(value)


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """A float such as 1e5 is accepted too."""
    if not (found := number(name, value, low, high)).is_integer():
        raise ShailError(f"{name} is {value!r}. Give a whole number.")
    return int(found)


def require_kind(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise ShailError(
            f"{name} is a {type(value).__name__}. Give what {_MAKERS[kind.__name__]} gives."
        )


def name_or_code(text: str | None) -> Any:
    """The function that `module:function` names, or any other text as it is."""
    if not (text and names_code(text)):
        return text
    if not callable(function := load_code(text)):
        raise ShailError(f"{text} is not a function. Name one.")
    return function


def label_of(function: object) -> str:
    """What messages and reports call a user's function."""
    return f"{getattr(function, '__name__', 'function')}()"

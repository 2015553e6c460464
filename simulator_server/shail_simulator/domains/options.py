"""The numbers that a request's options give to one of our domains."""

from collections.abc import Mapping
from math import nan

from shail_protocol.environment import Option
from shail_protocol.errors import ShailError, UnknownNameError


def read_options(
    given: Mapping[str, str], limits: Mapping[Option, tuple[float, float]]
) -> list[float]:
    """The value of each option, which must lie in its limits and have their type."""
    names = [option.name for option in limits]
    for name in given:
        if name not in names:
            raise UnknownNameError.among("option", name, names)
    values = []
    for option, (low, high) in limits.items():
        text = given.get(option.name, option.default_value)
        try:
            value = type(low)(text)
        except ValueError:
            value = nan
        if not low <= value <= high:
            kind = "whole number" if isinstance(low, int) else "number"
            raise ShailError(
                f"The option {option.name} is {text[:50]!r}. Give a {kind} from {low} to {high}."
            )
        values.append(value)
    return values

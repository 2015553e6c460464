"""What a value stands for, where users may write a name or a number."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, UnknownNameError, listing

TRUTH = {"false": 0, "true": 1}


def as_text(name: str) -> str:
    """A name as a cell that no spreadsheet takes for a formula, a number or a date."""
    return name if name[:1].isalpha() else f"'{name}"


def as_array(values: Any) -> NDArray[Any]:
    """`np.asarray`, except that numbers beside names stay numbers and do not become text."""
    array = np.asarray(values)
    return np.array(values, object) if array.dtype.kind == "U" else array


def to_number(value: Any) -> float:
    """NaN for what is no number."""
    try:
        return float(value.replace("−", "-") if isinstance(value, str) else value)
    except TypeError, ValueError, OverflowError:
        return nan


class Vocabulary:
    """The values of one column: any finite number, or one of `names`.

    A name's letter case and outer spaces do not matter, unless two names differ only in those.
    """

    def __init__(self, names: Mapping[str, int] = TRUTH) -> None:
        uses = Counter(name.strip().casefold() for name in names)
        self._loose = {
            key: code for name, code in names.items() if uses[key := name.strip().casefold()] == 1
        }
        self.names = {**names, **{as_text(name): code for name, code in names.items()}}

    def number(self, value: Any) -> float:
        """What the value stands for, or NaN."""
        if not isinstance(value, str):
            return to_number(value)
        code = self.names.get(value, self._loose.get(value.strip().casefold()))
        return self._number_of_text(value) if code is None else code

    def numbers(self, values: Sequence[Any] | NDArray[Any], place: Callable[[int], str]) -> Floats:
        """Checked numbers. `place` says where the value with a given index came from."""
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            numbers = values.astype(np.float64)
        else:
            numbers = self._parse(values)
        if not (allowed := self._allows(numbers)).all():
            at = int(allowed.argmin())
            raise ShailError(f"{place(at)}: {self.complaint(values[at])}")
        return numbers

    def complaint(self, value: Any) -> str:
        """What to tell the user about a value that is not allowed."""
        found = f"{str(value)[:50]!r} is not a finite number" if str(value).strip() else "No value"
        return f"{found}. Give a number such as -1234.5, or remove that step."

    def _parse(self, values: Sequence[Any] | NDArray[Any]) -> Floats:
        with suppress(TypeError, ValueError, OverflowError):
            # In a column of flags, looking a cell up is quicker than parsing it.
            parse: Callable[[Any], float] = cache(float) if len(set(values[:20])) < 3 else float
            return np.fromiter(map(parse, values), np.float64, len(values))
        return np.fromiter(map(self.number, values), np.float64, len(values))

    def _number_of_text(self, text: str) -> float:
        return to_number(text)

    def _allows(self, numbers: Floats) -> NDArray[np.bool_]:
        return np.isfinite(numbers)


class Choices(Vocabulary):
    """One of a few values, each with a name and a number."""

    def __init__(self, kind: str, codes: Mapping[str, int]) -> None:
        super().__init__(codes)
        self.kind, self.codes = kind, codes

    def complaint(self, value: Any) -> str:
        text = str(value).strip() if isinstance(value, str) else f"{to_number(value):.15g}"
        return str(UnknownNameError.among(self.kind, text, self.codes))

    def _parse(self, values: Sequence[Any] | NDArray[Any]) -> Floats:
        known = {text: self.number(text) for text in {v for v in values if isinstance(v, str)}}
        numbers = (known[v] if isinstance(v, str) else to_number(v) for v in values)
        return np.fromiter(numbers, np.float64, len(values))

    def _allows(self, numbers: Floats) -> NDArray[np.bool_]:
        return np.isin(numbers, list(self.codes.values()))


class Categories(Choices):
    """Where some categories are named like numbers, text such as `1.0` always means a name."""

    def __init__(self, feature: Feature) -> None:
        super().__init__(f"category of {feature.name}", feature.codes)
        values = {to_number(name): code for name, code in self.codes.items()}
        self._by_value = {value: code for value, code in values.items() if not isnan(value)}

    def _number_of_text(self, text: str) -> float:
        return self._by_value.get(to_number(text), nan) if self._by_value else to_number(text)


class Actions(Choices):
    """A number always means the action of that number, even if another is named so."""

    def __init__(self, environment: Environment) -> None:
        numbered = enumerate(environment.actions, environment.first_action)
        codes = {name if isnan(to_number(name)) else str(n): n for n, name in numbered}
        super().__init__("action", codes)

    def complaint(self, value: Any) -> str:
        numbers = list(self.codes.values())
        names = [name for name in self.codes if isnan(to_number(name))]
        return (
            f"{str(value).strip()[:50]!r} is not an action. Give a whole number from "
            f"{numbers[0]} to {numbers[-1]}{', or one of: ' if names else ''}{listing(names)}."
        )


FLAG = Choices("flag", {**TRUTH, "0": 0, "1": 1})


def vocabulary_of(feature: Feature) -> Vocabulary:
    return Categories(feature) if feature.categories else Vocabulary()

"""What a value stands for, where users may write a name or a number."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from math import isfinite, isnan, nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, UnknownNameError, listing

TRUTH = {"false": 0, "true": 1, "no": 0, "yes": 1}
FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)


def as_text(name: str) -> str:
    """A name as a cell that no spreadsheet takes for a formula, a number or a date."""
    return name if name[:1].isalpha() else f"'{name}"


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

    def __init__(self, names: Mapping[str, float] = TRUTH) -> None:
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

    def knows(self, text: str) -> bool:
        """Whether a cell holds a name or a number, with either decimal mark."""
        return not isnan(self.number(text)) or not isnan(self.number(text.replace(",", ".")))

    def numbers(self, values: Sequence[Any] | NDArray[Any], place: Callable[[int], str]) -> Floats:
        """Checked numbers. `place` says where the value with a given index came from."""
        if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
            numbers = values.astype(np.float64)
        else:
            numbers = self._parse(values)
        numbers = self._unrounded(numbers)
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

    def _unrounded(self, numbers: Floats) -> Floats:
        return numbers

    def _allows(self, numbers: Floats) -> NDArray[np.bool_]:
        return np.isfinite(numbers)


class Choices(Vocabulary):
    """One of a few values, each with a name and a number."""

    def __init__(self, kind: str, codes: Mapping[str, float]) -> None:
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


class ActionChoices(Choices):
    """A number means the choice of that value: see `ActionPart.values`."""

    def __init__(self, part: ActionPart) -> None:
        super().__init__(part.name, dict(zip(part.choices, part.values.tolist(), strict=True)))
        self._values = np.sort(part.values)

    def complaint(self, value: Any) -> str:
        values = self._values.tolist()
        numbers = f"one of {listing(map(str, values))}"
        if isinstance(values[0], int) and values[-1] - values[0] == len(values) - 1:
            numbers = f"a whole number from {values[0]} to {values[-1]}"
        names = [name for name in self.codes if isnan(to_number(name))]
        kind = "an action" if self.kind == "action" else f"a choice of {self.kind}"
        return (
            f"{str(value).strip()[:50]!r} is not {kind}. "
            f"Give {numbers}{', or one of: ' if names else ''}{listing(names)}."
        )

    def _unrounded(self, numbers: Floats) -> Floats:
        """A choice such as 0.1 is still that choice after a log has held it in float32."""
        values = self._values
        if values.dtype.kind == "i":
            return numbers
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, numbers)]
        return np.where(_is_rounding_of(nearest, numbers), nearest, numbers)


class Quantity(Vocabulary):
    """A part of an action that is a real or a whole number, within its bounds."""

    def __init__(self, part: ActionPart) -> None:
        super().__init__({})
        self.part, self._is_whole = part, part.kind == "WHOLE"

    def complaint(self, value: Any) -> str:
        if not isfinite(to_number(value)):
            return super().complaint(value)
        low, high = self.part.bounds
        return (
            f"{self.part.name} is {str(value).strip()[:50]}. Give a "
            f"{'whole ' if self._is_whole else ''}number from {low:.8g} to {high:.8g}, "
            "as the simulator takes it."
        )

    def _unrounded(self, numbers: Floats) -> Floats:
        """A number that only float32's rounding has put past a bound is at that bound."""
        inside = numbers.clip(*self.part.bounds)
        return np.where(_is_rounding_of(inside, numbers), inside, numbers)

    def _allows(self, numbers: Floats) -> NDArray[np.bool_]:
        low, high = self.part.bounds
        inside = np.isfinite(numbers) & (low <= numbers) & (numbers <= high)
        return np.asarray(inside & (numbers == numbers.round()) if self._is_whole else inside)


FLAG = Choices("flag", {**TRUTH, "0": 0, "1": 1})
CHOSEN = Choices("mark of the chosen candidate", {**FLAG.codes, "x": 1, "y": 1, "n": 0, "": 0})


def vocabulary_of(column: Feature | ActionPart) -> Vocabulary:
    if isinstance(column, ActionPart):
        return ActionChoices(column) if column.choices else Quantity(column)
    return Categories(column) if column.categories else Vocabulary()


def checked_features(
    features: Sequence[Feature],
    states: NDArray[Any],
    place: Callable[[int], str],
    kind: str = "feature",
) -> Floats:
    """Numbers (n, d), from n rows of names or numbers. `place` says where one is."""
    if states.shape[1] != len(features):
        raise ShailError(
            f"{place(0)} has {states.shape[1]} {kind}s, and the simulator has {len(features)}: "
            f"{listing(feature.name for feature in features)}. Give exactly those."
        )

    def place_of(name: str) -> Callable[[int], str]:
        return lambda row: f"{place(row)}, {kind} {name}"

    numbers = np.empty(states.shape)
    for at, feature in enumerate(features):
        numbers[:, at] = vocabulary_of(feature).numbers(states[:, at], place_of(feature.name))
    return numbers


def checked_actions(
    space: ActionSpace, actions: NDArray[Any], place: Callable[[int], str]
) -> Floats:
    """Values (n, *space.shape), from n actions of names or numbers. `place` says where one is."""
    columns = actions.reshape(len(actions), -1).T
    if len(columns) != len(space.parts):
        raise ShailError(
            f"{place(0)} has an action of {len(columns)} values. "
            f"Give {len(space.parts)} for each step: {listing(space.names)}."
        )
    parts = zip(map(vocabulary_of, space.parts), columns, strict=True)
    values = [vocabulary.numbers(column, place) for vocabulary, column in parts]
    return np.column_stack(values).reshape(-1, *space.shape)


def _is_rounding_of(exact: Floats, numbers: Floats) -> NDArray[np.bool_]:
    return np.isclose(numbers, exact, rtol=FLOAT32_ROUNDING, atol=0)

"""What an action is made of, and the forms that it takes.

- **Values** are the numbers that users know: in files, in expressions and in `Demonstrations`.
- **Codes** travel on the wire. They are the values, except that a choice is its index from 0.
- A **native** action is what the simulator itself takes, such as a tuple of arrays.

Values and codes have the shape (n,) where the action is a single choice, and else (n, parts).
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate, count
from math import inf, isfinite, nan, prod
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from shail_protocol.errors import ShailError

MOST_PARTS = 1000
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)


class ActionPart(Struct, frozen=True, omit_defaults=True, dict=True):
    """One number of an action. `simulator.proto` explains the fields."""

    name: str
    kind: Literal["CHOICE", "WHOLE", "REAL"] = "CHOICE"
    choices: tuple[str, ...] = ()
    first: int = 0
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        if (self.kind == "CHOICE") != bool(self.choices):
            raise ShailError(f"Give {self.name} both the kind CHOICE and choices, or neither.")
        if len(set(self.values.tolist())) < len(self.choices):
            raise ShailError(f"{self.name} lists a choice twice. List each once.")
        low, high = self.bounds
        if not (low <= high and low < inf and high > -inf):
            raise ShailError(f"{self.name} runs from {self.low} to {self.high}. Mend its bounds.")

    @cached_property
    def values(self) -> NDArray[Any]:
        """The number that users know each choice by.

        One that is named by a number is that number. Any other is `first` plus its index, or else
        the next whole number that is free.
        """
        named = [_number_in(name) for name in self.choices]
        taken, values = set(named), []
        for place, value in enumerate(named, self.first):
            if not isfinite(value):
                taken.add(value := next(free for free in count(place) if free not in taken))
            values.append(value)
        whole = all(value == int(value) and abs(value) < 2**53 for value in values)
        return np.array(values, np.int64 if whole else np.float64)

    @property
    def bounds(self) -> tuple[float, float]:
        """Of its codes."""
        if self.choices:
            return 0, len(self.choices) - 1
        low, high = -inf if self.low is None else self.low, inf if self.high is None else self.high
        return (np.ceil(low), np.floor(high)) if self.kind == "WHOLE" else (low, high)

    def codes(self, values: NDArray[Any]) -> NDArray[Any]:
        """NaN stands for a value that is none of the choices."""
        if not self.choices:
            return values
        order = np.argsort(self.values)
        codes = order[np.searchsorted(self.values[order], values).clip(max=len(order) - 1)]
        return np.where(self.values[codes] == values, codes, nan)


class ActionLayout(Struct, frozen=True, omit_defaults=True):
    """How the parts, in their order, make up a native action."""

    kind: Literal["ARRAY", "TUPLE", "DICT"] = "ARRAY"
    key: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = "float64"
    items: tuple[ActionLayout, ...] = ()

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise ShailError(f"An action has the dtype {self.dtype!r}. Give one such as float32.")

    @property
    def size(self) -> int:
        return prod(self.shape) if self.kind == "ARRAY" else sum(i.size for i in self.items)

    def assemble(self, values: NDArray[Any]) -> Any:
        """From (..., size). A single number of a single action becomes a Python number."""
        if self.kind == "ARRAY":
            array = values.reshape(values.shape[:-1] + self.shape).astype(self.dtype)
            return array if array.ndim else array.item()
        items = [item.assemble(values[..., part]) for item, part in self._spans()]
        if self.kind == "TUPLE":
            return tuple(items)
        return {item.key: found for item, found in zip(self.items, items, strict=True)}

    def flatten(self, native: Any, rows: int) -> NDArray[Any]:
        """The inverse of `assemble`, for so many actions: (rows, size)."""
        if self.kind == "ARRAY":
            return np.asarray(native).reshape(rows, self.size)
        found = [native[i.key] for i in self.items] if isinstance(native, Mapping) else native
        pairs = zip(self.items, found, strict=True)
        return np.hstack([item.flatten(part, rows) for item, part in pairs])

    def _spans(self) -> Iterator[tuple[ActionLayout, slice]]:
        for item, end in zip(self.items, accumulate(i.size for i in self.items), strict=True):
            yield item, slice(end - item.size, end)


class ActionSpace(Struct, frozen=True, omit_defaults=True, dict=True):
    """All the parts of an action.

    A policy has `width` outputs: a logit for each choice of each part that has choices, and then
    one for each part that is a number. `legal` has a flag for each of those logits.
    """

    parts: tuple[ActionPart, ...]
    layout: ActionLayout | None = None
    """Without one, a lone part is a number, and several are a dict by their names."""

    def __post_init__(self) -> None:
        if not 0 < len(self.parts) <= MOST_PARTS:
            raise ShailError(f"An action has {len(self.parts)} parts. Give 1 to {MOST_PARTS:,}.")
        if self.layout and self.layout.size != len(self.parts):
            raise ShailError(
                f"An action has {len(self.parts)} parts, and its layout {self.layout.size}. "
                "Make them agree."
            )

    @classmethod
    def of_choices(cls, names: tuple[str, ...], first: int = 0) -> Self:
        return cls((ActionPart("action", choices=names, first=first),))

    @cached_property
    def is_single_choice(self) -> bool:
        """Whether this is what `Environment.actions` describes."""
        return not self.layout and [(p.name, p.kind) for p in self.parts] == [("action", "CHOICE")]

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one action's values or codes."""
        return () if self.is_single_choice else (len(self.parts),)

    @cached_property
    def choices(self) -> dict[int, slice]:
        """For each part that has choices, by its place: where their logits are."""
        sizes = {at: len(part.choices) for at, part in enumerate(self.parts) if part.choices}
        ends = zip(sizes.items(), accumulate(sizes.values()), strict=True)
        return {at: slice(end - size, end) for (at, size), end in ends}

    @cached_property
    def numbers(self) -> NDArray[np.int64]:
        """The places of the other parts."""
        return np.flatnonzero([not part.choices for part in self.parts])

    @cached_property
    def logits(self) -> int:
        return sum(len(part.choices) for part in self.parts)

    @property
    def width(self) -> int:
        return self.logits + len(self.numbers)

    @cached_property
    def bounds(self) -> NDArray[np.float64]:
        """The lowest and the highest code of each part: (2, parts)."""
        return np.array([part.bounds for part in self.parts], np.float64).T.copy()

    @cached_property
    def is_whole(self) -> NDArray[np.bool_]:
        return np.array([part.kind != "REAL" for part in self.parts])

    def columns(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Values or codes with an axis for the parts, which a single choice lacks."""
        return actions[..., None] if self.is_single_choice else actions

    def allows(self, codes: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the codes are sound: (n, parts)."""
        columns, (low, high) = self.columns(codes), self.bounds
        inside = np.isfinite(columns) & (low <= columns) & (columns <= high)
        return np.asarray(inside & ~(self.is_whole & (columns != np.round(columns))))

    def obeys(self, codes: NDArray[Any], legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the actions are legal in every part: (n,)."""
        columns, rows = self.columns(codes), np.arange(len(codes))
        obeyed = np.ones(len(codes), bool)
        for at, logits in self.choices.items():
            obeyed &= legal[:, logits][rows, columns[:, at].astype(np.int64)]
        return obeyed

    def has_choice(self, legal: NDArray[np.bool_]) -> bool:
        """Whether every part has a legal choice, in every row."""
        return all(legal[..., logits].any(axis=-1).all() for logits in self.choices.values())

    def codes(self, values: NDArray[Any]) -> NDArray[Any]:
        """From values that are sound."""
        if self.is_single_choice:
            return self.parts[0].codes(values).astype(np.int64)
        codes = np.array(values, np.float64)
        for at in self.choices:
            codes[..., at] = self.parts[at].codes(codes[..., at])
        return codes

    def values(self, codes: NDArray[Any]) -> Any:
        if self.is_single_choice:
            return self.parts[0].values[codes]
        values = np.array(codes, np.float64)
        for at in self.choices:
            values[..., at] = self.parts[at].values[values[..., at].astype(np.int64)]
        return values

    def native(self, codes: NDArray[Any]) -> Any:
        """Of one action, or of several with a leading axis in each array."""
        values = self.values(codes)
        if self.is_single_choice:
            return values if values.ndim else values.item()
        return self.native_layout.assemble(values)

    @cached_property
    def native_layout(self) -> ActionLayout:
        whole = [p.values.dtype.kind == "i" and p.kind != "REAL" for p in self.parts]
        items = tuple(
            ActionLayout(key=name, dtype="int64" if is_whole else "float64")
            for name, is_whole in zip(self.names, whole, strict=True)
        )
        return self.layout or (items[0] if len(items) == 1 else ActionLayout("DICT", items=items))

    def one_hot(self, codes: NDArray[Any]) -> NDArray[np.float64]:
        """Actions laid out as a policy's outputs are: a flag for each choice, and the numbers."""
        columns = self.columns(codes)
        flags = [
            columns[..., [at]] == np.arange(s.stop - s.start) for at, s in self.choices.items()
        ]
        return np.concatenate([*flags, columns[..., self.numbers]], axis=-1, dtype=np.float64)


def _number_in(name: str) -> float:
    try:
        return nan if "_" in name else float(name)
    except ValueError:
        return nan

"""What an action is made of, and the forms that it takes.

- **Values** are the numbers that users know: in files, in expressions and in `Demonstrations`.
- **Codes** travel on the wire. They are the values, except that a choice is its index from 0.
- A **native** action is what the simulator itself takes, such as a tuple of arrays.

Values and codes have the shape (n,) where the action is a single choice, and else (n, parts).
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, count
from math import inf, isfinite, nan, prod
from typing import Any, Literal, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from shail_protocol.errors import ShailError

MOST_PARTS = MOST_CANDIDATES = 1000
MOST_NESTING = 8
"""Of the axes of an array, and of tuples and dicts within each other."""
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
        spelt, valued = {name.lower() for name in self.choices}, set(self.values.tolist())
        if min(len(spelt), len(valued)) < len(self.choices):
            raise ShailError(f"{self.name} lists a choice twice. List each once.")
        low, high = self.bounds
        if not (low <= high and low < inf and high > -inf):
            raise ShailError(f"{self.name} runs from {self.low} to {self.high}. Mend its bounds.")
        omit_infinite_bounds(self)

    @cached_property
    def values(self) -> NDArray[Any]:
        """The number that users know each choice by.

        One that is named by a number is that number. Any other is `first` plus its index, or else
        the next whole number that is free.
        """
        named = [_number_in(name) for name in self.choices]
        taken, values, free = set(named), [], self.first
        for place, value in enumerate(named, self.first):
            if not isfinite(value):
                free = next(number for number in count(max(place, free)) if number not in taken)
                taken.add(value := free)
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

    def limits(self, dtype: str) -> tuple[float, float]:
        """Its bounds, moved inwards to the nearest numbers that the type holds exactly."""
        if self.choices:
            return self.bounds
        low, high = self.bounds
        least, most = _range_of(dtype)
        low, high = float(max(low, least)), float(min(high, most))
        if "float" in dtype and low <= high:
            return -_round_down(-low, dtype), _round_down(high, dtype)
        return low, high

    def fits(self, dtype: str) -> bool:
        """Whether an array of this type can hand it over."""
        least, most = _range_of(dtype)
        low, high = (self.values.min(), self.values.max()) if self.choices else self.limits(dtype)
        fractional = self.kind == "REAL" or self.values.dtype.kind == "f"
        return bool(least <= low <= high <= most) and (not fractional or "float" in dtype)

    def codes(self, values: NDArray[Any]) -> NDArray[Any]:
        """NaN stands for a value that is none of the choices."""
        if not self.choices:
            return values
        order = np.argsort(self.values)
        codes = order[np.searchsorted(self.values[order], values).clip(max=len(order) - 1)]
        return np.where(self.values[codes] == values, codes, nan)


class ActionLayout(Struct, frozen=True, omit_defaults=True, dict=True):
    """How the parts, in their order, make up a native action."""

    kind: Literal["ARRAY", "TUPLE", "DICT"] = "ARRAY"
    key: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = "float64"
    items: tuple[ActionLayout, ...] = ()

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise ShailError(f"An action has the dtype {self.dtype!r}. Give one such as float32.")
        if max(len(self.shape), self.depth) > MOST_NESTING:
            raise ShailError(f"An action has over {MOST_NESTING} axes or levels. Flatten it.")
        if (self.kind == "ARRAY") == bool(self.items) or min(self.shape, default=1) < 1:
            raise ShailError(
                f"An action has a {self.kind} of shape {self.shape} with {len(self.items)} items. "
                "Give an ARRAY at least one number and no items, and anything else an item."
            )
        if self.kind == "DICT" and len({item.key for item in self.items}) < len(self.items):
            raise ShailError("An action has a DICT with one key twice. Give each item its own.")

    @cached_property
    def depth(self) -> int:
        return max((item.depth + 1 for item in self.items), default=0)

    @cached_property
    def size(self) -> int:
        return prod(self.shape) if self.kind == "ARRAY" else sum(i.size for i in self.items)

    @property
    def dtypes(self) -> list[str]:
        """One for each part."""
        if self.kind == "ARRAY":
            return [self.dtype] * self.size
        return [dtype for item in self.items for dtype in item.dtypes]

    def assemble(self, values: NDArray[Any]) -> Any:
        """From (..., size). A single number of a single action becomes a Python number."""
        if self.kind == "ARRAY":
            array = values.reshape(values.shape[:-1] + self.shape).astype(self.dtype)
            return array if array.ndim else array.item()
        if self.kind == "TUPLE":
            return tuple(item.assemble(values[..., span]) for item, span in self._spans)
        return {item.key: item.assemble(values[..., span]) for item, span in self._spans}

    def flatten(self, native: Any, rows: int) -> NDArray[Any]:
        """The inverse of `assemble`, for so many actions: (rows, size)."""
        if self.kind == "ARRAY":
            return np.asarray(native).reshape(rows, self.size)
        found = [native[i.key] for i in self.items] if isinstance(native, Mapping) else native
        pairs = zip(self.items, found, strict=True)
        return np.hstack([item.flatten(part, rows) for item, part in pairs])

    @cached_property
    def _spans(self) -> list[tuple[ActionLayout, slice]]:
        ends = zip(self.items, accumulate(item.size for item in self.items), strict=True)
        return [(item, slice(end - item.size, end)) for item, end in ends]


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
        for part, dtype in zip(self.parts, self.native_layout.dtypes, strict=True):
            if not part.fits(dtype):
                raise ShailError(f"{dtype} cannot hold {part.name}. Give it another dtype.")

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
    def limits(self) -> NDArray[np.float64]:
        """As `bounds`, but finite, and such that a native action's types cannot overstep them."""
        pairs = zip(self.parts, self.native_layout.dtypes, strict=True)
        return np.array([part.limits(dtype) for part, dtype in pairs], np.float64).T.copy()

    @cached_property
    def allowed(self) -> NDArray[np.float64]:
        """As `limits`, but not rounded: a bound of 0.1 allows 0.1, which float32 lacks."""
        ranges = np.array([_range_of(dtype) for dtype in self.native_layout.dtypes]).T
        narrowed = self.bounds.copy()
        narrowed[:, self.numbers] = self.bounds.clip(*ranges)[:, self.numbers]
        return narrowed

    @cached_property
    def is_whole(self) -> NDArray[np.bool_]:
        return np.array([part.kind != "REAL" for part in self.parts])

    def nearest(self, codes: NDArray[Any]) -> Any:
        """Each number rounded if it is whole, and within its limits. NaN becomes the lowest."""
        low, high, rounds = self._rounding
        if rounds:
            codes = np.where(self.is_whole, np.rint(codes), codes)
        return np.fmin(np.fmax(codes, low), high)

    @cached_property
    def _rounding(self) -> tuple[NDArray[np.float64], NDArray[np.float64], bool]:
        return self.limits[0], self.limits[1], any(part.kind == "WHOLE" for part in self.parts)

    def columns(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Values or codes with an axis for the parts, which a single choice lacks."""
        return actions[..., None] if self.is_single_choice else actions

    def allows(self, codes: NDArray[Any]) -> NDArray[np.bool_]:
        """Which of the codes are sound: (n, parts)."""
        columns, (low, high) = self.columns(codes), self.allowed
        inside = (low <= columns) & (columns <= high)
        return np.asarray(inside & ~(self.is_whole & (columns != np.round(columns))))

    def obeys(self, codes: NDArray[Any], legal: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of the actions are legal in every part: (n,)."""
        columns, rows = self.columns(codes), np.arange(len(codes))
        obeyed = np.ones(len(codes), bool)
        for at, logits in self.choices.items():
            flags, taken = legal[:, logits], columns[:, at].astype(np.int64)
            last = flags.shape[1] - 1  # A list of candidates may end sooner.
            obeyed &= (taken <= last) & flags[rows, np.minimum(taken, last)]
        return obeyed

    def has_choice(self, legal: NDArray[np.bool_]) -> bool:
        """Whether every part has a legal choice, in every row."""
        if legal.ndim == 1:  # Ten times as quick, which matters at each step of an episode.
            return all(np.count_nonzero(legal[logits]) for logits in self.choices.values())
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
        for at in self._renumbered:
            values[..., at] = self.parts[at].values[values[..., at].astype(np.int64)]
        return values

    @cached_property
    def _renumbered(self) -> list[int]:
        """The places of the parts whose values are not their codes."""
        values = (part.values for part in self.parts)
        return [at for at, own in enumerate(values) if (own != np.arange(len(own))).any()]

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


def omit_infinite_bounds(record: Any) -> None:
    """An infinite `low` or `high` is no bound, and JSON could not hold it."""
    for field, infinite in ("low", -inf), ("high", inf):
        if getattr(record, field) == infinite:
            force_setattr(record, field, None)


def _range_of(dtype: str) -> tuple[float, float]:
    """Whole numbers end at 2**53, since codes travel as floats."""
    if "float" in dtype:
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    if dtype == "bool":
        return 0.0, 1.0
    return max(np.iinfo(dtype).min, -(2.0**53)), min(np.iinfo(dtype).max, 2.0**53)


def _round_down(number: float, dtype: str) -> float:
    nearest = np.array(number, dtype)
    return float(np.nextafter(nearest, -inf) if float(nearest) > number else nearest)


def _number_in(name: str) -> float:
    try:
        return nan if "_" in name else float(name)
    except ValueError:
        return nan


CANDIDATE_PLACES = ActionSpace.of_choices(tuple(map(str, range(MOST_CANDIDATES))))
"""The action among candidates is a place in their list. `legal` ends with the longest list."""

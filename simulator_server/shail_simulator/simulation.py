"""How a user declares a simulation that calls out for each decision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from math import inf
from typing import Any

from shail_protocol.errors import ShailError


@dataclass(frozen=True)
class Real:
    """An action that is any number from `low` to `high`."""

    low: float = -inf
    high: float = inf

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ShailError(f"{self} holds no range of numbers. Give the lower bound first.")


type Kinds = Mapping[str, type[float] | type[int] | type[bool] | Sequence[object]]
"""For each name: float, int, bool, or a list of its categories."""

type Part = Sequence[Any] | range | Real
"""A list of choices, a whole quantity, or a real one."""


@dataclass(frozen=True)
class Simulation:
    """A simulation that owns its loop. `shail train module:name` serves the one called `name`.

    `run(decide, signal, seed, **options)` plays one episode, which ends when it returns.

    - `decide(features, legal=None)` takes a value for each feature by name, and perhaps the
      actions that are allowed now. It returns an action.
    - `decide(features, candidates=[...])` takes a dict of attributes for each candidate, and
      returns the index of the one that it chooses.
    - `signal(name=amount, ...)` adds to the signals of the latest decision.
    - `seed` is a whole number below 2**64.
    - Further parameters whose defaults are numbers, booleans or text are the options.
    """

    run: Callable[..., object]
    _: KW_ONLY
    features: Kinds = field(default_factory=dict)
    actions: Part | Mapping[str, Part] | None = None
    """One part, or several by their names. For those, `decide` returns a dict."""
    candidates: Kinds = field(default_factory=dict)
    """In place of `actions`: the attributes of each candidate in a list to choose from."""
    signals: Sequence[str] = ()
    legal: bool = False
    """Whether `decide` is ever told that only some actions are allowed."""
    shaping: str = ""
    """The default shaping reward, as an expression."""
    score: str = ""
    """The signal to report. Unless `shaping` is that very signal, training may not use it."""
    horizon: int | None = None
    """The most decisions in an episode. With none, an episode lasts until `run` returns."""
    max_batch: int = 1
    """How many episodes may take turns, for speed, if a trial shows that they share nothing."""

"""How a user declares a simulation that calls out for each decision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Simulation:
    """A simulation that owns its loop. `shail train module:name` serves the one called `name`.

    `run(decide, signal, seed, **options)` plays one episode, which ends when it returns.

    - `decide(features, legal=None)` takes a value for each feature by name, and perhaps the
      actions that are allowed now. It returns one of `actions`.
    - `signal(name=amount, ...)` adds to the signals of the latest decision.
    - `seed` is a whole number below 2**64.
    - Further parameters whose defaults are numbers, booleans or text are the options.
    """

    run: Callable[..., object]
    _: KW_ONLY
    features: Mapping[str, type[float] | type[int] | type[bool] | Sequence[object]]
    """For each name: float, int, bool, or a list of its categories."""
    actions: Sequence[Any]
    signals: Sequence[str] = ()
    legal: bool = False
    """Whether `decide` is ever told that only some actions are allowed."""
    shaping: str = ""
    """The default shaping reward, as an expression."""
    score: str = ""
    """The signal to report. Unless `shaping` is that very signal, training may not use it."""
    horizon: int = 1000
    """The most decisions in an episode."""
    max_batch: int = 1
    """How many episodes may take turns. Raise it, for speed, if they share no global state."""

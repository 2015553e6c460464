"""What the adapters share in describing and trying other people's actions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import (
    CANDIDATE_PLACES,
    MOST_CANDIDATES,
    MOST_PARTS,
    ActionPart,
    ActionSpace,
)
from shail_protocol.errors import LimitError, UserCodeError

MOST_CHOICES = 100_000


def numbered_choice(name: str, values: range) -> ActionPart:
    if len(values) > MOST_CHOICES:
        raise LimitError(
            f"{name} has {len(values):,} choices, over the limit of {MOST_CHOICES:,}. "
            "Declare it as a whole quantity, or split it into parts."
        )
    return ActionPart(name, choices=tuple(map(str, values)), first=values.start)


def quantity(name: str, dtype: np.dtype[Any], low: float, high: float) -> ActionPart:
    """A number of this type."""
    if dtype.kind == "b":
        return numbered_choice(name, range(2))
    kind: Any = "REAL" if dtype.kind == "f" else "WHOLE"
    return ActionPart(name, kind, low=bound(low, dtype), high=bound(high, dtype))


def bound(value: float, dtype: np.dtype[Any]) -> float | None:
    """None for a bound that only stands for infinity, such as the largest int32 or float32."""
    return float(value) if abs(value) < (1e30 if dtype.kind == "f" else 2**31 - 1) else None


def require_few_parts(count: int) -> None:
    if count > MOST_PARTS:
        raise LimitError(
            f"An action has {count:,} numbers, over the limit of {MOST_PARTS:,}. Give it fewer."
        )


def require_sound_list(candidates: int) -> None:
    if not 0 < candidates <= MOST_CANDIDATES:
        raise UserCodeError(
            f"A decision has {candidates:,} candidates. Give 1 to {MOST_CANDIDATES:,}."
        )


def action_fields(space: ActionSpace) -> dict[str, Any]:
    """The keywords of an `Environment` that has these actions."""
    if space is CANDIDATE_PLACES:
        return {}
    if space.is_single_choice:
        return {"actions": space.parts[0].choices, "first_action": space.parts[0].first}
    return {"action_parts": space.parts, "action_layout": space.layout}


def random_action(space: ActionSpace, legal: NDArray[Any], rng: np.random.Generator) -> Any:
    """The codes of one legal action. A number with no bound stays near 0, or its other bound."""
    codes = np.empty(len(space.parts))
    for at, logits in space.choices.items():
        codes[at] = rng.choice(np.flatnonzero(legal[logits]))
    if space.is_single_choice:
        return int(codes[0])
    for at in space.numbers:
        low, high = space.bounds[:, at]
        low = low if np.isfinite(low) else min(high, 1) - 2
        codes[at] = rng.uniform(low, high if np.isfinite(high) else max(low, -1) + 2)
    return np.rint(codes, out=codes, where=space.is_whole)

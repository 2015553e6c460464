"""Demonstrations that break a hard rule."""

from collections.abc import Sequence

import numpy as np

from shail.common.formatting import counted
from shail.data.demonstrations import Demonstrations
from shail.policies.rules import Rules
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError

_ROWS_SHOWN = 10


def obeying(
    demos: Demonstrations, never: Sequence[str], environment: Environment, may_drop: bool
) -> Demonstrations:
    """The pairs that keep the rules. Any others are refused, unless they may be dropped."""
    if not (rules := Rules.of(never, environment)):
        return demos
    broken = rules.broken(demos.features, demos.codes(environment.action_space), demos.candidates)
    if not (forbidden := broken.any(axis=1)).any():
        return demos
    if may_drop and not forbidden.all():
        return demos.without(forbidden)
    faults = []
    for rule, flags in zip(rules.all, broken.T, strict=True):
        if len(pairs := np.flatnonzero(flags)):
            places = [demos.origin(pair) for pair in pairs[:_ROWS_SHOWN]]
            places += ["…"] * (len(pairs) > _ROWS_SHOWN)
            count = counted(len(pairs), "pair")
            faults.append(f"The rule `{rule.text}` forbids {count}: {'; '.join(places)}.")
    remedy = (
        "That leaves no pair to learn from. Write what must never happen, not what must hold."
        if forbidden.all()
        else "Mend them or the rule, or leave them out with --drop-forbidden."
    )
    raise ShailError(" ".join([*faults, remedy]))

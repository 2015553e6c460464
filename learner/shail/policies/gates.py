"""Whole quantities such as "nothing, or about 120", which no single number may average into 60.

Each gets a gate: a choice, beside its number, between its usual value and any other. The number
then learns from the other values alone, as in a hurdle model (Cragg 1971).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.episodes import Actions

LEAST_SHARE = 0.1
"""Of the pairs, that have the usual value."""


class Gate(Struct, frozen=True):
    part: int
    value: float
    """The usual one."""


def find_gates(space: ActionSpace, shown: Actions) -> tuple[Gate, ...]:
    """For the quantities whose commonest value stands apart.

    Where the others run right up to it, one number that is clipped or rounded serves better.
    """
    gates = []
    for at in (at for at, part in enumerate(space.parts) if part.kind == "WHOLE"):
        values, counts = np.unique(shown[:, at], return_counts=True)
        usual = float(values[counts.argmax()])
        if max(LEAST_SHARE * len(shown), 2) <= counts.max() < len(shown):
            distances = np.abs(shown[shown[:, at] != usual, at] - usual)
            nearest, quartile = np.quantile(distances, [0.05, 0.25])
            if nearest >= 2 and nearest > quartile - nearest:
                gates.append(Gate(at, usual))
    return tuple(gates)


def gated_space(space: ActionSpace, gates: Sequence[Gate]) -> ActionSpace:
    """With a further part for each gate."""
    added = (ActionPart(f"{space.names[g.part]} is", choices=("usual", "other")) for g in gates)
    return ActionSpace((*space.parts, *added)) if gates else space


def gated_codes(codes: Actions, gates: Sequence[Gate]) -> Actions:
    """The same actions in the `gated_space`."""
    added = [codes[..., [gate.part]] != gate.value for gate in gates]
    return np.concatenate([codes, *added], axis=-1) if gates else codes


def plain_codes(codes: Actions, gates: Sequence[Gate]) -> Actions:
    """The inverse of `gated_codes`."""
    if not gates:
        return codes
    plain = codes[..., : -len(gates)].copy()
    for at, gate in enumerate(gates, plain.shape[-1]):
        plain[..., gate.part] = np.where(codes[..., at], plain[..., gate.part], gate.value)
    return plain


def gated_legal(legal: Any, gates: Sequence[Gate]) -> Any:
    """Both choices of a gate are always legal."""
    if legal is None or not gates:
        return legal
    xp = legal.__array_namespace__()
    return xp.concat([legal, xp.ones((*legal.shape[:-1], 2 * len(gates)), bool)], axis=-1)

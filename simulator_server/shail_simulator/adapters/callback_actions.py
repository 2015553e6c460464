"""The actions that a `Simulation` declares, and those that its `decide` returns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import CANDIDATE_PLACES, ActionLayout, ActionPart, ActionSpace
from shail_protocol.errors import ShailError, UnknownNameError, UserCodeError
from shail_simulator.adapters.action_parts import quantity, require_few_parts
from shail_simulator.simulation import Real, Simulation


def declared_actions(simulation: Simulation) -> DeclaredActions | CandidatePlaces:
    if bool(simulation.candidates) == (simulation.actions is not None):
        raise ShailError("Give a Simulation either actions or candidates, and only one of them.")
    return CandidatePlaces() if simulation.candidates else DeclaredActions(simulation)


class CandidatePlaces:
    space = CANDIDATE_PLACES

    def native(self, codes: Any) -> int:
        return int(codes)

    def mask(self, legal: Any) -> NDArray[np.bool_]:
        raise UserCodeError("decide got legal actions. Give only the legal candidates instead.")


class DeclaredActions:
    def __init__(self, simulation: Simulation) -> None:
        actions: Any = simulation.actions
        self._keyed = isinstance(actions, Mapping)
        if isinstance(actions, range) and simulation.legal:
            actions = list(actions)  # Only a choice can be illegal.
        declared: Any = actions if self._keyed else {"action": actions}
        require_few_parts(len(declared))
        self.space = ActionSpace(tuple(_part(*named) for named in declared.items()))
        if self._keyed and len(declared) == 1:
            layout = ActionLayout("DICT", items=(self.space.native_layout,))
            self.space = ActionSpace(self.space.parts, layout)
        if simulation.legal and not self.space.choices:
            raise ShailError("legal=True needs an action that is a list. Give one, or drop it.")
        self._choices = {p.name: list(declared[p.name]) for p in self.space.parts if p.choices}

    def native(self, codes: Any) -> Any:
        if self.space.is_single_choice:
            return self._choices["action"][codes]
        values = {
            part.name: self._value(part, code)
            for part, code in zip(self.space.parts, np.ravel(codes).tolist(), strict=True)
        }
        return values if self._keyed else values["action"]

    def mask(self, legal: Any) -> NDArray[np.bool_]:
        """From the actions allowed or, for several parts, those of some parts by their names."""
        if self._keyed and not isinstance(legal, Mapping):
            raise UserCodeError("decide got a list for legal. Give a dict from parts to lists.")
        allowed = legal if self._keyed else {"action": legal}
        for name in allowed:
            require_among("part with choices", name, self._choices)
        parts = (self.space.parts[at] for at in self.space.choices)
        return np.concatenate([_flags(p, allowed.get(p.name, p.choices)) for p in parts])

    def _value(self, part: ActionPart, code: float) -> Any:
        if part.choices:
            return self._choices[part.name][int(code)]
        return int(code) if part.kind == "WHOLE" else code


def require_among(kind: str, name: str, valid: Iterable[str]) -> None:
    if name not in valid:
        raise UserCodeError(str(UnknownNameError.among(kind, name, valid)))


def _part(name: str, declared: Any) -> ActionPart:
    if isinstance(declared, Real):
        return quantity(name, np.dtype(float), declared.low, declared.high)
    if isinstance(declared, range) and declared.step == 1 and declared:
        return quantity(name, np.dtype(int), declared[0], declared[-1])
    if isinstance(declared, set) or not isinstance(declared, Iterable) or not list(declared):
        raise ShailError(
            f"{name} is declared as {declared!r:.100}. "
            "Give a list of its choices, a range of whole numbers, or Real(low, high)."
        )
    return ActionPart(name, choices=tuple(map(str, declared)))


def _flags(part: ActionPart, legal: Iterable[Any]) -> list[bool]:
    if not (allowed := set(map(str, legal))):
        raise UserCodeError(f"decide got no legal {part.name}. Allow one, or do not ask.")
    for name in allowed.difference(part.choices):
        require_among(part.name, name, part.choices)
    return [name in allowed for name in part.choices]

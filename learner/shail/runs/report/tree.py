"""A tree as the report draws it."""

from typing import NamedTuple

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.policies.policy import Policy
from shail.policies.texts.branches import Reading
from shail.policies.texts.plain import Plain, outcomes
from shail.policies.tree import Leaf, Node
from shail.runs.agreement import inputs_at
from shail.runs.report.responses import MOST_CHOICES


class Tip(NamedTuple):
    outcomes: list[str]
    colour: int
    pairs: int
    agreeing: int | None
    """Those of the demonstrated pairs whose choices it makes. None where it has only numbers."""


class Fork(NamedTuple):
    """The ways on from a split: the condition of each, and where it leads."""

    ways: list[tuple[str, Fork | Tip]]


def drawing_of(policy: Policy, pairs: Demonstrations) -> Fork | Tip:
    reading, language, space = Reading(policy), Plain(policy.features), policy.action_space
    inputs, choices = inputs_at(policy, pairs), list(space.choices)
    same = space.columns(policy.decide(inputs, pairs.features, pairs.legal) == pairs.codes(space))
    reached, agrees = reading.tree.leaf_of(inputs), same[:, choices].all(axis=1)
    places = {leaf: place for place, (leaf, _) in enumerate(reading.tree.leaves)}

    def drawn(node: Node) -> Fork | Tip:
        if isinstance(node, Leaf):
            here = reached == places[node]
            best = int(node.outputs[space.choices[choices[0]]].argmax()) if choices else 0
            agreeing = int(np.sum(here & agrees)) if choices else None
            return Tip(outcomes(reading, node), best % MOST_CHOICES, int(here.sum()), agreeing)
        ways = []
        for is_high, child in (False, node.low), (True, node.high):
            condition = language.truth(reading.condition(((node, is_high),)))
            ways.append((condition, drawn(child)))
        return Fork(ways)

    return drawn(reading.tree.root)

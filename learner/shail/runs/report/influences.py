"""Which features drive a policy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shail.policies.models import WeightedModel
from shail.policies.tree import TreeModel
from shail.runs.agreement import inputs_at
from shail.runs.record import RunRecord
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.episodes import Floats

MOST_OUTPUTS, MOST_WEIGHTS = 60, 6
_MOST_STATES, _LEAST_SIZE = 4000, 0.005
_LEAST_STATES_FOR_SLOPES, _NUDGES = 12, 800
_SCORE = ActionSpace((ActionPart("score", "REAL"),))


class Influence(NamedTuple):
    feature: str
    weight: float
    size: float
    """Steepness times the feature's spread, as a share of the largest in that part."""


def find_influences(run: RunRecord) -> dict[str, list[Influence]]:
    """For each choice and each number of an action, the inputs that move it most.

    With candidates, those that move a candidate's score. A tree has no slopes.
    """
    policy, states = run.policy, run.decisions()
    if isinstance(policy.model, TreeModel):
        return {}
    inputs = _thinned(inputs_at(policy, states), _MOST_STATES)
    space, names, outputs = (
        policy.output_space,
        policy.input_names,
        _output_names(policy.output_space),
    )
    if states.candidates is not None and states.legal is not None:
        lists = (_thinned(array, _MOST_STATES) for array in (states.legal, states.candidates))
        inputs = _thinned(policy.rows(inputs, *lists), _MOST_STATES)
        space, names, outputs = _SCORE, policy.attribute_encoding.names, ["a candidate's score"]
    weights, steepness = _slopes(policy.model, space, inputs)
    sizes = (steepness * inputs.std(axis=0))[:, : len(names)]
    for rows in *space.choices.values(), *range(space.logits, space.width):
        sizes[rows] /= sizes[rows].max() or 1
    return {
        output: [
            Influence(names[column], float(weights[row, column]), float(sizes[row, column]))
            for column in np.argsort(-sizes[row], kind="stable")[:MOST_WEIGHTS]
            if sizes[row, column] > _LEAST_SIZE
        ]
        for row, output in enumerate(outputs[:MOST_OUTPUTS])
    }


def _output_names(space: ActionSpace) -> list[str]:
    choices = [
        f"{part.name}: {choice}" if len(space.parts) > 1 else choice
        for part in space.parts
        for choice in part.choices
    ]
    return choices + [space.names[at] for at in space.numbers]


def _slopes(model: WeightedModel, space: ActionSpace, inputs: Floats) -> tuple[Floats, Floats]:
    """The mean slope and its mean size, each (outputs, inputs), over some of these states."""
    if model.is_plain and not model.layers:
        slopes = _against_mean_choice(space, model.weights[:, :-1])
        return slopes, np.abs(slopes)
    some = _thinned(inputs, max(_NUDGES // inputs.shape[1], _LEAST_STATES_FOR_SLOPES))
    nudges = 0.01 * np.where(inputs.std(axis=0) > 0, inputs.std(axis=0), 1)
    total, total_size = np.zeros((2, space.width, len(nudges)))
    for state in some:
        rise = model(state + np.diag(nudges)) - model(state - np.diag(nudges))
        slopes = _against_mean_choice(space, rise.T / (2 * nudges))
        total, total_size = total + slopes, total_size + np.abs(slopes)
    return total / len(some), total_size / len(some)


def _against_mean_choice(space: ActionSpace, slopes: Floats) -> Floats:
    """What all the logits of a part share changes nothing."""
    slopes = slopes.copy()
    for logits in space.choices.values():
        slopes[logits] -= slopes[logits].mean(axis=0)
    return slopes


def _thinned(rows: NDArray[Any], most: int) -> NDArray[Any]:
    return rows[:: -(-len(rows) // most)]

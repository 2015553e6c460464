"""Which features drive a policy."""

from typing import NamedTuple

import numpy as np

from shail.policies.policy import Policy
from shail.runs.agreement import inputs_at
from shail.runs.record import RunRecord
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Floats

MOST_OUTPUTS, MOST_WEIGHTS = 60, 6
_MOST_STATES, _LEAST_SIZE = 4000, 0.005
_LEAST_STATES_FOR_SLOPES, _NUDGES = 12, 800


class Influence(NamedTuple):
    feature: str
    weight: float
    size: float
    """Steepness times the feature's spread, as a share of the largest in that part."""


def find_influences(run: RunRecord) -> dict[str, list[Influence]]:
    """For each choice and each number of an action, the inputs that move it most."""
    policy, space = run.policy, run.policy.action_space
    inputs = _thinned(inputs_at(policy, run.decisions()), _MOST_STATES)
    weights, steepness = _slopes(policy, inputs)
    sizes = steepness * inputs.std(axis=0)
    for rows in *space.choices.values(), *range(space.logits, space.width):
        sizes[rows] /= sizes[rows].max() or 1
    names = policy.memory.names(policy.encoding.names)
    return {
        output: [
            Influence(names[column], float(weights[row, column]), float(sizes[row, column]))
            for column in np.argsort(-sizes[row], kind="stable")[:MOST_WEIGHTS]
            if sizes[row, column] > _LEAST_SIZE
        ]
        for row, output in enumerate(_output_names(space)[:MOST_OUTPUTS])
    }


def _output_names(space: ActionSpace) -> list[str]:
    choices = [
        f"{part.name}: {choice}" if len(space.parts) > 1 else choice
        for part in space.parts
        for choice in part.choices
    ]
    return choices + [space.names[at] for at in space.numbers]


def _slopes(policy: Policy, inputs: Floats) -> tuple[Floats, Floats]:
    """The mean slope and its mean size, each (outputs, inputs), over some of these states."""
    model, space = policy.model, policy.action_space
    if model.is_plain and not model.layers:
        slopes = _against_mean_choice(space, model.weights[:, :-1])
        return slopes, np.abs(slopes)
    some = _thinned(inputs, max(_NUDGES // inputs.shape[1], _LEAST_STATES_FOR_SLOPES))
    nudges = 0.01 * np.where(inputs.std(axis=0) > 0, inputs.std(axis=0), 1)
    total, total_size = np.zeros((2, space.width, len(nudges)))
    for state in some:
        rise = policy.outputs(state + np.diag(nudges)) - policy.outputs(state - np.diag(nudges))
        slopes = _against_mean_choice(space, rise.T / (2 * nudges))
        total, total_size = total + slopes, total_size + np.abs(slopes)
    return total / len(some), total_size / len(some)


def _against_mean_choice(space: ActionSpace, slopes: Floats) -> Floats:
    """What all the logits of a part share changes nothing."""
    slopes = slopes.copy()
    for logits in space.choices.values():
        slopes[logits] -= slopes[logits].mean(axis=0)
    return slopes


def _thinned(rows: Floats, most: int) -> Floats:
    return rows[:: -(-len(rows) // most)]

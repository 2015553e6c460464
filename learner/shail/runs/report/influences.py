"""Which features drive a policy."""

from typing import NamedTuple

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.policies.feature_maps import Linear
from shail.policies.policy import Policy
from shail.runs.record import RunRecord
from shail_protocol.episodes import Floats

MOST_ACTIONS, MOST_WEIGHTS = 60, 6
_MOST_STATES, _STATES_FOR_SLOPES = 2000, 12


class Influence(NamedTuple):
    feature: str
    weight: float
    size: float
    """Weight times the feature's spread, as a share of the largest such product."""


def find_influences(run: RunRecord, pairs: Demonstrations) -> dict[str, list[Influence]]:
    """For each action, the features that move its logit most against the mean of all actions."""
    policy, seen = run.policy, [_thinned(pairs.features, _MOST_STATES)]
    if "policy" in run.replays:
        seen.append(_thinned(run.replays["policy"].rollouts.columns["features"], _MOST_STATES))
    states = policy.encoding.expand(np.vstack(seen))
    weights = _slopes(policy, states)
    weights = weights - weights.mean(axis=0)
    effects = np.abs(weights) * states.std(axis=0)
    sizes, names = effects / (effects.max() or 1), policy.encoding.names
    return {
        action: [
            Influence(names[column], float(weights[row, column]), float(sizes[row, column]))
            for column in np.argsort(-sizes[row], kind="stable")[:MOST_WEIGHTS]
            if sizes[row, column] > 1e-9
        ]
        for row, action in enumerate(policy.actions[:MOST_ACTIONS])
    }


def _slopes(policy: Policy, states: Floats) -> Floats:
    """(actions, features). The weights of a linear policy, or else means over some states."""
    if isinstance(policy.feature_map, Linear):
        return policy.weights[:, :-1]
    count, some = states.shape[1], _thinned(states, _STATES_FOR_SLOPES)
    nudges, phi = 0.01 * np.where(states.std(axis=0) > 0, states.std(axis=0), 1), policy.feature_map
    rise = np.zeros((count, len(policy.actions)))
    for state in some:
        rise += (phi(state + np.diag(nudges)) - phi(state - np.diag(nudges))) @ policy.weights.T
    return np.asarray(rise.T / (2 * nudges * len(some)))


def _thinned(rows: Floats, most: int) -> Floats:
    return rows[:: -(-len(rows) // most)]

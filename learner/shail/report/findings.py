"""What drives a policy, and where it departs from its demonstrations."""

from copy import copy
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shail.demonstrations import Demonstrations
from shail.feature_maps import Linear
from shail.origins import Origins
from shail.policy import Policy
from shail_protocol.episodes import Floats

if TYPE_CHECKING:
    from shail.run import Run

MOST_ACTIONS, MOST_WEIGHTS, MOST_CONTRADICTIONS = 60, 6, 50
_MOST_STATES, _STATES_FOR_SLOPES = 2000, 12


class Influence(NamedTuple):
    feature: str
    weight: float
    size: float
    """Weight times the feature's spread, as a share of the largest such product."""


class Contradiction(NamedTuple):
    origin: str
    shown: str
    chosen: str
    chance_of_shown: float


class Contradictions(NamedTuple):
    total: int
    surest: list[Contradiction]


def influences(run: "Run", pairs: Demonstrations) -> dict[str, list[Influence]]:
    """For each action, the features that move its logit most against the mean of all actions."""
    policy, seen = run.policy, [_some(pairs.features, _MOST_STATES)]
    if "policy" in run.replays:
        seen.append(_some(run.replays["policy"].rollouts.columns["features"], _MOST_STATES))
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
    count, some = states.shape[1], _some(states, _STATES_FOR_SLOPES)
    nudges, phi = 0.01 * np.where(states.std(axis=0) > 0, states.std(axis=0), 1), policy.feature_map
    rise = np.zeros((count, len(policy.actions)))
    for state in some:
        rise += (phi(state + np.diag(nudges)) - phi(state - np.diag(nudges))) @ policy.weights.T
    return np.asarray(rise.T / (2 * nudges * len(some)))


def _some(rows: Floats, most: int) -> Floats:
    return rows[:: -(-len(rows) // most)]


def with_rows(demos: Demonstrations) -> Demonstrations:
    """A pair that came from no file is given its row in the run folder's copy."""
    origins, result = demos.origins, copy(demos)
    fileless = np.array([label == "pair" for label in origins.labels])[origins.sources]
    result.origins = Origins(
        [*origins.labels, "demonstrations.csv, row"],
        np.where(fileless, len(origins.labels), origins.sources),
        np.where(fileless, np.arange(len(demos)) + 2, origins.rows),
    )
    return result


def contradictions(policy: Policy, pairs: Demonstrations) -> Contradictions:
    """The pairs whose action is not the policy's likeliest, the least likely first."""
    probabilities = policy.predict_proba(pairs.features, pairs.legal)
    shown, chosen = pairs.actions - policy.first_action, probabilities.argmax(axis=1)
    chances, wrong = probabilities[np.arange(len(pairs)), shown], np.flatnonzero(shown != chosen)
    surest = wrong[np.argsort(chances[wrong], kind="stable")[:MOST_CONTRADICTIONS]].tolist()
    names = policy.actions
    return Contradictions(
        len(wrong),
        [
            Contradiction(pairs.origin(i), names[shown[i]], names[chosen[i]], chances[i])
            for i in surest
        ],
    )

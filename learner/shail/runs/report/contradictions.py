"""Where a policy departs from its demonstrations."""

from copy import copy
from typing import NamedTuple

import numpy as np

from shail.data.demonstrations import Demonstrations
from shail.data.origins import Origins
from shail.policies.policy import Policy

MOST_CONTRADICTIONS = 50


class Contradiction(NamedTuple):
    origin: str
    shown: str
    chosen: str
    chance_of_shown: float


class Contradictions(NamedTuple):
    total: int
    surest: list[Contradiction]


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


def find_contradictions(policy: Policy, pairs: Demonstrations) -> Contradictions:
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

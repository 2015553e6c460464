"""Which of the states that a policy reached to ask about.

A state's need of a label is the product of the policy's doubt, the stake in shaping value, and
the root of its distance from the nearest label. Questions are chosen to lower the total need.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min

from shail.asking.visits import Visits
from shail.data.demonstrations import Demonstrations
from shail.fitting.basis import standardisation
from shail.policies.demonstrated import demonstrated_inputs
from shail.policies.policy import Policy
from shail_protocol.episodes import Floats, Integers

type Chooser = Callable[[Visits, Demonstrations, int, np.random.Generator], Integers]

MOST_STATES, MOST_LABELS = 5000, 20_000
SHORTLIST, AT_ONCE = 1000, 100
"""The neediest states, and the questions chosen among them before they are listed afresh."""
NEIGHBOURS = 10
CLOSE = 0.1
"""This share of the policy's choices count as close calls."""
RIDGE = 0.1
"""Keeps the leverage finite in directions in which no two labelled states differ."""


def choose_questions(
    visits: Visits, labelled: Demonstrations, count: int, rng: np.random.Generator
) -> Integers:
    """Up to `count` of the visits' decisions, the most useful first. No two are the same state."""
    policy = visits.policy
    pool = _some(len(visits.decisions), max(MOST_STATES, 4 * count), rng)
    known = _some(len(labelled), MOST_LABELS, rng)
    states, outputs = _seen(policy, visits.decisions, pool)
    known_states, _ = _seen(policy, labelled, known)
    leverages = leverages_at(states, known_states)
    centre, scale = states.mean(axis=0), np.vstack([states, known_states]).std(axis=0) + 1e-12
    states, known_states = (states - centre) / scale, (known_states - centre) / scale

    nearest, _ = pairwise_distances_argmin_min(states, known_states)
    distances = np.linalg.norm(states - known_states[nearest], axis=1)
    doubts = _doubts(policy, outputs, leverages, visits.decisions[pool], labelled[known[nearest]])
    worth = doubts * _stakes(states, visits.returns[pool])
    chosen: list[int] = []
    while len(chosen) < count and (needs := worth * np.sqrt(distances)).any():
        short = np.argsort(-needs, kind="stable")[:SHORTLIST]
        covering = _covering(states[short], worth[short], distances[short])
        chosen += (
            more := short[list(islice(covering, min(count - len(chosen), AT_ONCE)))]
        ).tolist()
        distances = np.minimum(distances, cdist(states, states[more]).min(axis=1))
    return pool[chosen]


def _covering(states: Floats, worth: Floats, distances: Floats) -> Iterator[int]:
    """Greedy facility location: each is the state whose label most lowers the need of them all.

    The neediest state itself is mostly an outlier, which says little about the others.
    """
    gaps, between = np.sqrt(distances), np.sqrt(cdist(states, states))
    while (gains := np.maximum(gaps - between, 0) @ worth).any():
        yield (best := int(gains.argmax()))
        gaps = np.minimum(gaps, between[best])


def _some(total: int, most: int, rng: np.random.Generator) -> Integers:
    return np.sort(rng.choice(total, min(total, most), replace=False))


def _seen(policy: Policy, pairs: Demonstrations, rows: Integers) -> tuple[Floats, Floats]:
    """These pairs' states as the policy sees them, and its outputs there.

    A list of candidates is seen as the two that the policy likes best.
    """
    inputs, some = demonstrated_inputs(pairs, policy.encoding, policy.memory)[rows], pairs[rows]
    outputs = policy.outputs(inputs, some.legal, some.features, listed := some.candidates)
    if listed is not None:
        ranked = np.argsort(-outputs, axis=1, kind="stable").take([0, 1], axis=1, mode="clip")
        rivals = (listed[np.arange(len(some)), places] for places in ranked.T)
        inputs = np.hstack([inputs, *map(policy.attribute_encoding.expand, rivals)])
    return inputs, outputs


def leverages_at(states: Floats, known: Floats) -> Floats:
    """The variance of a linear fit to the known states at each of these, up to a factor."""
    scale, centre = standardisation(known)[1], known.mean(axis=0)
    _, singular_values, axes = np.linalg.svd((known - centre) / scale, full_matrices=False)
    offsets = (states - centre) / scale
    along = (offsets @ axes.T) ** 2
    beyond = np.maximum((offsets**2).sum(axis=1) - along.sum(axis=1), 0)
    return np.asarray(1 / len(known) + along @ (1 / (singular_values**2 + RIDGE)) + beyond / RIDGE)


def _doubts(
    policy: Policy, outputs: Floats, leverages: Floats, own: Demonstrations, nearest: Demonstrations
) -> Floats:
    """Summed over the parts of the action. It is 0 only where there is nothing to choose.

    A choice is in doubt where its margin over the runner-up, in standard errors of the fit, is
    small beside its other margins. Probabilities or bare margins would not do: far from its labels
    a fit is surest, and most often wrong. A number is in doubt as far as it differs from the
    teacher's in the nearest labelled state.
    """
    doubts = np.zeros(len(outputs))
    parts = [slice(None)] if policy.candidates else policy.output_space.choices.values()
    for logits in (outputs[:, part] for part in parts):
        ranked = np.sort(np.pad(logits, [(0, 0), (1, 0)], constant_values=-np.inf), axis=1)
        margins = (ranked[:, -1] - ranked[:, -2]) / np.sqrt(leverages)
        if (is_open := np.isfinite(margins)).any():
            doubts += 1 / (1 + margins / (np.quantile(margins[is_open], CLOSE) + 1e-12)) ** 2
    for at in policy.action_space.numbers:
        gaps = np.abs(own.actions[:, at] - nearest.actions[:, at])
        doubts += (1 + gaps / (gaps.mean() + 1e-12)) / 4
    return doubts


def _stakes(states: Floats, returns: Floats) -> Floats:
    """At least 1. More where like states led to unlike returns, and where a loss soon followed."""
    from sklearn.neighbors import NearestNeighbors  # Most trainings never ask.

    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(states))).fit(states)
    spreads = returns[search.kneighbors(states, return_distance=False)].std(axis=1)
    losses, rounding = np.maximum(np.median(returns) - returns, 0), 1e-9 * np.abs(returns).max()
    return np.asarray(1 + sum(one / (one.mean() + rounding or 1) for one in (spreads, losses)))

"""Q(s, a) of the current policy, learnt from the episodes of earlier policies too."""

from collections import deque

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse.linalg import LinearOperator, cg

from shail.problem import Experience
from shail_protocol.episodes import Floats

DISCOUNT = 0.9
BASELINE_RIDGE = 1e-4
SWEEPS = 2
MOST_BATCHES, MOST_NUMBERS = 8, 2 * 10**6
"""What a critic remembers, at the most. The numbers are those of the batches' inputs."""


class Critic:
    """Q(s, a) = (b + w_a − the mean of w) · φ(s). `_weights` holds the rows of w, and then b."""

    def __init__(self, actions: int, inputs: int) -> None:
        self._batches: deque[Experience] = deque(maxlen=MOST_BATCHES)
        self._weights = np.zeros((actions + 1, inputs))

    def learn(self, batch: Experience, policy: Floats, ridge: float) -> Floats:
        """Refit Q for the policy with these weights, and give w: (actions, inputs)."""
        batches = self._batches
        batches.append(batch)
        while len(batches) > 1 and sum(b.pairs.inputs.size for b in batches) > MOST_NUMBERS:
            batches.popleft()

        experience = Experience.join(batches)
        pairs = experience.pairs
        probabilities = np.exp(pairs.log_probabilities(policy))
        uniform = np.full_like(probabilities, 1 / len(policy))
        shares = np.vstack([pairs.surprise(uniform), np.ones(len(pairs))])
        ridges = np.append(np.full(len(policy), ridge), BASELINE_RIDGE)[:, None]
        for _ in range(SWEEPS):
            values = pairs.products(self._weights[-1] + self._preferences)
            targets = tree_backup(experience, values, probabilities)
            self._weights = _ridge_regression(pairs.inputs, shares, targets, ridges, self._weights)
        return self._preferences

    @property
    def _preferences(self) -> Floats:
        return np.asarray(self._weights[:-1] - self._weights[:-1].mean(axis=0))


def tree_backup(experience: Experience, values: Floats, probabilities: Floats) -> Floats:
    """A target for Q at each step, whichever policy took it (Precup, Sutton and Singh 2000).

    y = r + γ·Σ π(a'|s')·Q(s', a'), with the next step's y in place of its action's Q.
    `values` is Q and `probabilities` is π, both (actions, steps).
    """
    pairs, rewards, lengths = experience
    discounts = np.full(len(pairs), DISCOUNT)
    discounts[np.cumsum(lengths) - 1] = 0
    expected = values * probabilities
    untaken = expected.sum(axis=0) - pairs.taken(expected)
    links = np.roll(discounts, 1) * pairs.taken(probabilities)
    bands = np.vstack([-links, np.ones(len(pairs))])
    return np.asarray(solve_banded((0, 1), bands, rewards + discounts * np.roll(untaken, -1)))


def _ridge_regression(
    inputs: Floats, shares: Floats, targets: Floats, ridges: Floats, start: Floats
) -> Floats:
    """A few steps of conjugate gradients. Step t is predicted as Σₖ shares[k, t]·weights[k]·φₜ."""

    def correlation(values: Floats) -> Floats:
        return np.asarray((shares * values) @ inputs / len(inputs))

    def normal_times(flat: Floats) -> Floats:
        weights = flat.reshape(start.shape)
        predictions = (weights @ inputs.T * shares).sum(axis=0)
        return (correlation(predictions) + ridges * weights).ravel()

    normal = LinearOperator((start.size, start.size), normal_times, dtype=float)
    found, _ = cg(normal, correlation(targets).ravel(), start.ravel(), rtol=0.005, maxiter=10)
    return np.asarray(found.reshape(start.shape))

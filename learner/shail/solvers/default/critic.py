"""A linear Q(s, a) of the current policy, learnt from the episodes of earlier policies too."""

import numpy as np
from scipy.linalg import solve_banded
from scipy.sparse.linalg import LinearOperator, cg

from shail.fitting.likelihood import Pairs
from shail.problem import Experience
from shail_protocol.episodes import Floats

DISCOUNT = 0.9
BASELINE_RIDGE = 1e-4
SWEEPS = 2


class LinearCritic:
    """Q(s, a) = (b + (a − ā)·W) · φ(s), for the encoded action a, and ā that of random play.

    `_weights` holds the rows of W, and then b.
    """

    def __init__(self, outputs: int, inputs: int) -> None:
        self._weights = np.zeros((outputs + 1, inputs))

    def learn(self, experience: Experience, policy: Floats, ridge: float) -> Floats:
        """Refit Q for the policy with these weights, and give W: (outputs, inputs)."""
        pairs, distribution = experience.pairs, experience.pairs.distribution
        outputs, usual = pairs.outputs(policy), distribution.mean(np.zeros(pairs.targets.shape))
        evenly = 1 / pairs.by_row(pairs.by_pair(np.ones(len(pairs.inputs))))
        taken, expected = (
            np.vstack([(actions - usual).T, evenly])
            for actions in (pairs.targets, distribution.mean(outputs))
        )
        chances = np.exp(distribution.log_prob(outputs, pairs.targets))
        ridges = np.append(np.full(len(policy), ridge), BASELINE_RIDGE)[:, None]
        for _ in range(SWEEPS):
            products = self._weights @ pairs.inputs.T
            q, v = (pairs.by_pair((products * shares).sum(axis=0)) for shares in (taken, expected))
            targets = tree_backup(experience, q, v, chances)
            self._weights = _ridge_regression(pairs, taken, targets, ridges, self._weights)
        return np.asarray(distribution.centred(self._weights[:-1]))


def tree_backup(experience: Experience, taken: Floats, expected: Floats, chances: Floats) -> Floats:
    """A target for Q at each step, whichever policy took it (Precup, Sutton and Singh 2000).

    y = r + γ·(V(s') + π(a'|s')·(y' − Q(s', a'))). For each step, `taken` is Q of its action,
    `expected` is V, and `chances` is π of its action.
    """
    _, rewards, lengths = experience
    discounts = np.full(len(rewards), DISCOUNT)
    discounts[np.cumsum(lengths) - 1] = 0
    bands = np.vstack([-np.roll(discounts, 1) * chances, np.ones(len(rewards))])
    known = rewards + discounts * np.roll(expected - chances * taken, -1)
    return np.asarray(solve_banded((0, 1), bands, known))


def _ridge_regression(
    pairs: Pairs, shares: Floats, targets: Floats, ridges: Floats, start: Floats
) -> Floats:
    """A few steps of conjugate gradients. Step t is predicted as Σₖ shares[k, t]·weights[k]·φₜ."""

    def correlation(values: Floats) -> Floats:
        return np.asarray((shares * pairs.by_row(values)) @ pairs.inputs / len(pairs))

    def normal_times(flat: Floats) -> Floats:
        weights = flat.reshape(start.shape)
        predictions = pairs.by_pair((weights @ pairs.inputs.T * shares).sum(axis=0))
        return (correlation(predictions) + ridges * weights).ravel()

    normal = LinearOperator((start.size, start.size), normal_times, dtype=float)
    found, _ = cg(normal, correlation(targets).ravel(), start.ravel(), rtol=0.005, maxiter=10)
    return np.asarray(found.reshape(start.shape))

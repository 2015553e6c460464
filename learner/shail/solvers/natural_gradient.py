"""Natural policy gradient (Kakade 2001), with each step projected back among admissible weights."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.sparse.linalg import LinearOperator, cg, lsmr

from shail.likelihood import Pairs
from shail.problem import Experience
from shail.solvers.workspace import Workspace
from shail_protocol.episodes import Floats, Integers

EXPLORATION, WIDE_EXPLORATION = 0.15, 0.45
"""Rollouts are softened until such a share of their actions is not the greedy one."""
DISCOUNT, TRACE_DECAY = 0.9, 0.7
STEP_KL = 0.2
DAMPING = 0.002
STEPS_A_ROUND = 4


def natural_gradient_ascent(space: Workspace, start: Floats) -> Iterator[Floats]:
    """Yield the mean weights of each few steps."""
    weights, share = start, EXPLORATION
    while True:
        recent = []
        for _ in range(STEPS_A_ROUND):
            temperature = exploring_temperature(space.states.logits(weights), share)
            if space.problem.sample:  # It is judged at temperature 1, so never explore less.
                temperature = max(temperature, 1.0)
            experience = space.experience(weights / temperature)
            step = _step(weights / temperature, experience.pairs, advantages(experience), space.rng)
            weights = space.admissible.project(weights + temperature * step, member=weights)
            recent.append(weights)
            share = WIDE_EXPLORATION if _is_narrow(experience.pairs, len(weights)) else EXPLORATION
        yield np.mean(recent, axis=0)


def _is_narrow(pairs: Pairs, actions: int) -> bool:
    """Whether a third of the actions were hardly tried. Two that do the same thing, such as staying
    and pushing against a wall, can use up all the exploring between them."""
    tries = np.bincount(pairs.actions, minlength=actions)
    chances = len(pairs) if pairs.legal is None else pairs.legal.sum(axis=0)
    return bool(3 * np.count_nonzero(tries < 0.05 * chances / actions) >= actions)


def _step(weights: Floats, pairs: Pairs, advantages: Floats, rng: np.random.Generator) -> Floats:
    """A step of at most `STEP_KL`, shortened as far as the two halves of the batch disagree."""
    halves = np.array_split(rng.permutation(len(pairs)), 2)
    directions = np.stack([natural_gradient(weights, pairs[h], advantages[h]) for h in halves])
    probabilities, changes = np.exp(pairs.log_probabilities(weights)), pairs.products(directions)
    changes -= (probabilities * changes).sum(axis=1, keepdims=True)
    products = np.einsum("ian,jan,an->ij", changes, changes, probabilities) / len(pairs)
    curvature, shared = products.mean(), products[0, 1]
    if shared <= 0:
        return np.zeros_like(weights)
    return np.asarray(
        directions.mean(axis=0) * np.sqrt(2 * STEP_KL / curvature) * (shared / curvature) ** 2
    )


def exploring_temperature(logits: Floats, share: float = EXPLORATION) -> float:
    """The temperature at which logits (actions, n) give this share of actions to exploring."""
    gaps = logits - logits.max(axis=0)

    def excess(log_temperature: float) -> float:
        greedy = 1 / np.exp(gaps / np.exp(log_temperature)).sum(axis=0)
        return float(1 - greedy.mean() - share)

    if excess(-20) >= 0 or excess(40) <= 0:
        return 1.0
    return float(np.exp(brentq(excess, -20, 40, xtol=0.01)))


def advantages(experience: Experience) -> Floats:
    """Generalised advantage estimates (Schulman et al. 2016), with a least-squares critic."""
    pairs, rewards, lengths = experience
    ends = np.cumsum(lengths)
    to_go = _discounted_sums(rewards, lengths, DISCOUNT)
    design = pairs.inputs
    values = design @ lsmr(design, to_go, damp=np.sqrt(0.01 * len(design)), maxiter=20)[0]
    next_values = np.roll(values, -1)
    next_values[ends - 1] = 0
    errors = rewards + DISCOUNT * next_values - values
    return _discounted_sums(errors, lengths, DISCOUNT * TRACE_DECAY)


def natural_gradient(weights: Floats, pairs: Pairs, advantages: Floats) -> Floats:
    """The ridge regression of advantages on ∇log π(a|s), by conjugate gradients."""
    surprise = -np.exp(pairs.log_probabilities(weights))
    surprise[pairs.actions, np.arange(len(pairs))] += 1

    def combine(coefficients: Floats) -> Floats:
        return ((surprise * coefficients) @ pairs.inputs).ravel() / len(pairs)

    def fisher_times(flat: Floats) -> Floats:
        predictions = (pairs.products(flat.reshape(weights.shape)) * surprise).sum(axis=0)
        return combine(predictions) + DAMPING * flat

    fisher = LinearOperator((weights.size, weights.size), fisher_times, dtype=float)
    direction, _ = cg(fisher, combine(advantages - advantages.mean()), rtol=0.02, maxiter=15)
    return np.asarray(direction.reshape(weights.shape))


def _discounted_sums(values: Floats, lengths: Integers, discount: float) -> Floats:
    """For each step, the discounted sum of `values` from it to the end of its episode."""
    sums = np.append(lfilter([1], [1, -discount], values[::-1])[::-1], 0)
    ends = np.repeat(np.cumsum(lengths), lengths)
    return np.asarray(sums[:-1] - discount ** (ends - np.arange(len(values))) * sums[ends])

"""Natural policy gradient, with each step projected back among admissible weights.

For a log-linear policy its direction is the weights of a linear fit to Q (Q-NPG: Agarwal, Kakade,
Lee and Mahajan 2021). Two critics each learn from half of the episodes, so that where they
disagree we know it for noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from shail.fitting.likelihood import Pairs
from shail.solvers.default.critic import Critic
from shail.solvers.default.workspace import Workspace
from shail_protocol.episodes import Floats


class GradientSettings(NamedTuple):
    exploration: float
    """Rollouts are softened until this share of their actions is not the greedy one."""
    steps_a_batch: int
    ridge: float
    """The critics' penalty. A heavy one keeps rare, ruinous steps from drowning the rest."""
    caution: float
    """A step is multiplied by the critics' agreement, to this power."""


USUAL, STALLED = GradientSettings(0.2, 2000, 0.003, 4), GradientSettings(0.45, 3000, 0.01, 2)
DRAWING = GradientSettings(0.1, 2000, 0.03, 2)
"""For a policy that will draw its actions: it explores by itself, and its returns are noisy."""
BATCHES_A_PROPOSAL = 4
STEP_KL = 0.3


def natural_gradient_ascent(space: Workspace, start: Floats) -> Iterator[Floats]:
    """Take a step after each batch, and propose the mean weights of every few batches."""
    weights, critics = start, (Critic(*start.shape), Critic(*start.shape))
    while True:
        manner = STALLED if space.stalled else USUAL
        share, steps, ridge, caution = DRAWING if space.problem.sample else manner
        visited = []
        for _ in range(BATCHES_A_PROPOSAL):
            temperature = exploring_temperature(space.states.logits(weights), share)
            if space.problem.sample:  # It is judged at temperature 1, so never explore less.
                temperature = max(temperature, 1.0)
            explorer = weights / temperature
            batch = space.experience(explorer, steps)
            first, second = (
                critic.learn(half, explorer, ridge)
                for critic, half in zip(critics, batch.halves(), strict=True)
            )
            step = _step(explorer, batch.pairs, first, second, caution)
            weights = space.admissible.project(weights + temperature * step, member=weights)
            visited.append(weights)
            if space.is_last_call(steps):
                break
        yield np.mean(visited, axis=0)


def exploring_temperature(logits: Floats, share: float = USUAL.exploration) -> float:
    """The temperature at which logits (actions, n) give this share of actions to exploring."""
    gaps = logits - logits.max(axis=0)

    def excess(log_temperature: float) -> float:
        greedy = 1 / np.exp(gaps / np.exp(log_temperature)).sum(axis=0)
        return float(1 - greedy.mean() - share)

    if excess(-20) >= 0 or excess(40) <= 0:
        return 1.0
    return float(np.exp(brentq(excess, -20, 40, xtol=0.01)))


def _step(weights: Floats, pairs: Pairs, first: Floats, second: Floats, caution: float) -> Floats:
    """A step of at most `STEP_KL` between two directions, shortened as far as they disagree."""
    direction = _without_noisy_inputs((first + second) / 2, (first - second) / 2)
    probabilities = np.exp(pairs.log_probabilities(weights))
    changes = pairs.products(np.stack([first, second, direction]))
    changes -= (probabilities * changes).sum(axis=1, keepdims=True)
    fisher = np.einsum("ian,jan,an->ij", changes, changes, probabilities) / len(pairs)
    if fisher[0, 1] <= 0 or fisher[2, 2] == 0:
        return np.zeros_like(weights)
    agreement = fisher[0, 1] / fisher[:2, :2].mean()
    return np.asarray(direction * np.sqrt(2 * STEP_KL / fisher[2, 2]) * agreement**caution)


def _without_noisy_inputs(direction: Floats, noise: Floats) -> Floats:
    """Shrink each input's weights by the share of them that is noise, as a Wiener filter does."""
    power, noise_power = (direction**2).sum(axis=0), (noise**2).sum(axis=0)
    noisy = np.divide(noise_power, power, out=np.ones_like(power), where=noise_power < power)
    return np.asarray(direction * (1 - noisy))

"""A researcher's own code for Gymnasium's Taxi: an expert, a shaping reward and a solver."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from shail import Problem, Steps
from shail_protocol.episodes import Flags, Floats

TAXI: Any = gymnasium.make("Taxi-v4").unwrapped
IN_TAXI = 4


def expert(features: Floats, legal: Flags) -> Any:
    """The best legal action. Taxi has one feature, which is the number of its state."""
    return np.where(legal, _action_values()[features[:, 0].astype(int)], -np.inf).argmax(axis=1)


def progress(steps: Steps) -> Floats:
    """Potential-based shaping: get nearer, as the crow flies. It knows nothing of the walls."""
    return _potential(steps["obs0"]) - _potential(steps.prev("obs0")) + 0.1 * steps["reward"]


def hill_climb(problem: Problem) -> Iterator[Floats]:
    """A solver: try random neighbours, and keep the best one that is feasible."""
    best = problem.fits.reference_weights
    while not problem.feasible(best):  # On separable pairs, larger weights raise the likelihood.
        best = 2 * best
    for _ in range(20):
        yield best
        neighbours = best + problem.rng.normal(size=(8, *best.shape))
        candidates = np.array([best, *filter(problem.feasible, neighbours)])
        values = problem.returns(candidates, problem.fresh_seeds(4)).mean(axis=1)
        best = candidates[values.argmax()]
    yield best


def _potential(states: Floats) -> Floats:
    row, column, passenger, destination = np.unravel_index(states.astype(int), (5, 5, 5, 4))
    stands, taxi = np.array(TAXI.locs), np.column_stack([row, column])
    waiting_at = np.where((passenger == IN_TAXI)[:, None], taxi, stands[passenger % IN_TAXI])
    blocks = abs(taxi - waiting_at).sum(axis=1) + abs(waiting_at - stands[destination]).sum(axis=1)
    return np.where(passenger == destination, 0.0, -blocks - 2.0 - 2 * (passenger != IN_TAXI))


@cache
def _action_values() -> Floats:
    """By value iteration on Taxi's own table of transitions."""
    table = np.array([[outcomes[0] for outcomes in row.values()] for row in TAXI.P.values()])
    _, after, reward, over = np.moveaxis(table, 2, 0)
    values = np.zeros_like(reward)
    for _ in range(50):
        values = reward + (1 - over) * values.max(axis=1)[after.astype(int)]
    return np.asarray(values)

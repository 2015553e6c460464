"""Algorithm 2 of Judah et al. (2014): stochastic gradient ascent on V(θ) + λ·L(θ).

A number in a comment is a line of the paper's pseudocode. Lines 8 to 15 are in
`episodes.py`, and the compiled arithmetic is in `updates.py`.
"""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy import sparse

from shail.common.arguments import number
from shail.problem import Problem
from shail.solvers.paper.episodes import Lanes
from shail_protocol.episodes import Floats


class Tuning(Struct, frozen=True, kw_only=True):
    """What the paper leaves open. `docs/paper.md` explains each choice."""

    learning_rate: float = 0.06
    discount: float = 0.2
    iterations: int = 150
    restarts: int = 4
    start_scale: float = 0.1
    check_every: int = 25
    check_episodes: int = 5
    growth: float = 4.0
    most_multiplier: float = 4096.0
    bisections: int = 2
    il_learning_rate: float = 0.3
    rl_iterations: int = 300

    def __post_init__(self) -> None:
        for name in "learning_rate", "il_learning_rate":
            number(name, getattr(self, name), 1e-12, 1e6)
        for name in "iterations", "rl_iterations", "check_every":
            number(name, getattr(self, name), 1, 10**7)
        for name in "restarts", "check_episodes":
            number(name, getattr(self, name), 1, 100)
        number("bisections", self.bisections, 0, 50)
        number("growth", self.growth, 1.1, 1e6)
        number("most_multiplier", self.most_multiplier, 1, 1e12)
        number("discount", self.discount, 0, 1)
        number("start_scale", self.start_scale, 0, 1e6)


class Optimum(NamedTuple):
    """θ, with its V, its L, and J = V + λ·L."""

    weights: Floats
    value: float
    log_likelihood: float
    objective: float


def optimize(
    problems: Sequence[Problem],
    multipliers: Sequence[float],
    tuning: Tuning,
    simulate: bool = True,
) -> Iterator[list[Optimum]]:
    """Yields, after each check, θ* so far for each problem at its own λ.

    The loop over restarts (4) runs side by side, as does the loop over problems: `theta` is
    (problems, restarts, inputs, actions). Without `simulate`, V is left out.
    """
    restarts, rate = tuning.restarts, tuning.learning_rate  # 2
    best = [Optimum(problem.start, -inf, -inf, -inf) for problem in problems]  # 3
    size = restarts, *problems[0].start.T.shape
    theta = np.stack([problem.rng.normal(0, tuning.start_scale, size) for problem in problems])  # 5
    theta_by_lane = theta.reshape(-1, *size[1:])  # A view.
    likelihoods = [_Likelihood(problem) for problem in problems]

    with problems[0].simulator.play() as stream:
        learners = Lanes(stream, problems, restarts)
        checkers = Lanes(stream, problems, restarts * tuning.check_episodes)
        for iteration in range(1, tuning.iterations + 1):  # 6
            if simulate:
                seeds = np.concatenate([problem.fresh_seeds(restarts) for problem in problems])
                learners.play(theta_by_lane, seeds, rate, tuning.discount)  # 8-15
            for k, likelihood in enumerate(likelihoods):
                likelihood.ascend(theta[k], rate * multipliers[k])  # 17-19

            if iteration % tuning.check_every == 0 or iteration == tuning.iterations:
                values = np.zeros(theta.shape[:2])
                if simulate:
                    values = _values(checkers, problems, theta, tuning.check_episodes)
                for k, problem in enumerate(problems):
                    challenger = _best_restart(problem, theta[k], values[k], multipliers[k])
                    if challenger.objective > best[k].objective:  # 20
                        best[k] = challenger  # 21-22
                yield list(best)  # 23


class _Likelihood:
    """The term L of one problem, with its pairs laid out for the compiled loop."""

    def __init__(self, problem: Problem) -> None:
        pairs, inputs = problem.pairs, sparse.csr_array(problem.pairs.inputs)
        everything = np.ones((len(pairs), len(problem.start)), bool)
        self._problem, self._legal = problem, everything if pairs.legal is None else pairs.legal
        self._inputs = inputs.indptr.astype(np.int64), inputs.indices.astype(np.int64), inputs.data

    def ascend(self, theta: Floats, step: float) -> None:
        """One gradient step for each pair, in a fresh order. Each restart's θ changes in place."""
        from shail.solvers.paper.updates import ascend_likelihood  # Numba is slow to import.

        pairs = self._problem.pairs
        self._problem.budget.spend(0)  # The time limit holds even where nothing is simulated.
        if step:
            order = self._problem.rng.permutation(len(pairs))
            ascend_likelihood(theta, self._inputs, pairs.actions, self._legal, order, step)


def _values(lanes: Lanes, problems: Sequence[Problem], theta: Floats, episodes: int) -> Floats:
    """V of each sampled policy, (problems, restarts). A problem's restarts meet the same seeds."""
    restarts = theta.shape[1]
    seeds = np.concatenate([np.tile(p.fresh_seeds(episodes), restarts) for p in problems])
    weights = np.repeat(theta.reshape(-1, *theta.shape[2:]), episodes, axis=0)
    return np.asarray(lanes.play(weights, seeds).reshape(-1, restarts, episodes).mean(axis=2))


def _best_restart(problem: Problem, theta: Floats, values: Floats, multiplier: float) -> Optimum:
    weights = theta.transpose(0, 2, 1).copy()
    likelihoods = np.array([problem.pairs.log_likelihood(one) for one in weights])
    objectives = values + multiplier * likelihoods
    k = objectives.argmax()
    return Optimum(weights[k], float(values[k]), float(likelihoods[k]), float(objectives[k]))

"""The problem as the searches see it: in whitened coordinates, with batches of a set cost."""

import numpy as np

from shail.problem import Experience, Problem
from shail.solvers.admissible import Admissible
from shail.whitening import Whitening
from shail_protocol.episodes import Floats

RIDGE = 0.1
SPAN_SHARE = 0.04
"""A feature's scale is at least this share of its declared range."""
STEPS_A_BATCH = 3000
SURVEY_STEPS = 300


class Workspace:
    """A few demonstrations say little about the scale of a feature, so it comes from a survey:
    some episodes under `weights`. All the weights that go in and out of here are whitened."""

    def __init__(self, problem: Problem, admissible: Admissible, weights: Floats) -> None:
        self.problem, self.rng = problem, problem.rng
        survey = problem.experience(weights, problem.fresh_seeds(1))
        if (count := min(SURVEY_STEPS // len(survey.pairs), 64)) > 1:
            survey = problem.experience(weights, problem.fresh_seeds(count))
        self.whitening = Whitening(survey.pairs.inputs, RIDGE, problem.basis.spans * SPAN_SHARE)
        self.states = self.whitening.pairs(survey.pairs)
        self.admissible = admissible.whitened(self.whitening)
        self.lowest_return, self.highest_return = np.inf, -np.inf
        self._note(survey.returns, int(survey.lengths.sum()) * problem.repeat)

    def returns(self, candidates: Floats, wave: int) -> Floats:
        """Mean returns, on the same fresh episodes, of as many of the candidates as one batch pays
        for, in waves. Poor ones often end early, and so leave room for more."""
        problem, before = self.problem, self.problem.budget.steps
        seeds = problem.fresh_seeds(
            max(int(STEPS_A_BATCH / self.episode_length / len(candidates)), 1)
        )
        found = np.empty((0, len(seeds)))
        while len(found) < len(candidates) and problem.budget.steps - before < STEPS_A_BATCH:
            weights = self.whitening.restore(candidates[len(found) : len(found) + wave])
            found = np.vstack([found, problem.returns(weights, seeds)])
        self._note(found, problem.budget.steps - before)
        return np.asarray(found.mean(axis=1))

    def experience(self, weights: Floats) -> Experience:
        """A batch of episodes in which the policy draws its actions."""
        problem, before = self.problem, self.problem.budget.steps
        seeds = problem.fresh_seeds(min(max(int(STEPS_A_BATCH / self.episode_length), 4), 1024))
        found = problem.experience(self.whitening.restore(weights), seeds)
        self._note(found.returns, problem.budget.steps - before)
        self.states = self.whitening.pairs(found.pairs)
        return found._replace(pairs=self.states)

    def _note(self, returns: Floats, steps: int) -> None:
        self.lowest_return = min(self.lowest_return, returns.min())
        self.highest_return = max(self.highest_return, returns.max())
        self.episode_length = steps / returns.size

"""The problem as the searches see it: in whitened coordinates, with batches of a set cost."""

import numpy as np

from shail.problem import Experience, Problem
from shail.solvers.admissible import Admissible
from shail.solvers.outlook import Outlook
from shail.whitening import Whitening
from shail_protocol.episodes import Floats

RIDGE = 0.1
SPAN_SHARE = 0.04
"""A feature's scale is at least this share of its declared range."""
SURVEY_STEPS = 300


class Workspace:
    """A few demonstrations say little about the scale of a feature, so it comes from a survey:
    some episodes under `weights`. All the weights that go in and out of here are whitened."""

    stalled = False
    """Whether the search's last proposal gained nothing."""

    def __init__(
        self, problem: Problem, admissible: Admissible, outlook: Outlook, weights: Floats
    ) -> None:
        self.problem, self.rng, self._outlook = problem, problem.rng, outlook
        survey = self._explore(weights, 1)
        if (count := min(SURVEY_STEPS // len(survey.pairs), 64)) > 1:
            survey = self._explore(weights, count)
        self.whitening = Whitening(survey.pairs.inputs, RIDGE, problem.basis.spans * SPAN_SHARE)
        self.states = self.whitening.pairs(survey.pairs)
        self.admissible = admissible.whitened(self.whitening)

    def returns(self, candidates: Floats, steps: int, wave: int) -> Floats:
        """Mean returns, on the same fresh episodes, of as many of the candidates as the steps pay
        for, in waves. Poor ones often end early, and so leave room for more."""
        problem, before = self.problem, self.problem.budget.steps
        seeds = problem.fresh_seeds(max(int(steps / self._episode_length / len(candidates)), 1))
        found = np.empty((0, len(seeds)))
        while len(found) < len(candidates) and problem.budget.steps - before < steps:
            weights = self.whitening.restore(candidates[len(found) : len(found) + wave])
            found = np.vstack([found, problem.returns(weights, seeds)])
        self._note(found, problem.budget.steps - before)
        return np.asarray(found.mean(axis=1))

    def experience(self, weights: Floats, steps: int) -> Experience:
        """Episodes of about so many steps in all, in which the policy draws its actions."""
        count = min(max(int(steps / self._episode_length), 4), 1024)
        found = self._explore(self.whitening.restore(weights), count)
        self.states = self.whitening.pairs(found.pairs)
        return found._replace(pairs=self.states)

    def _explore(self, weights: Floats, episodes: int) -> Experience:
        problem, before = self.problem, self.problem.budget.steps
        found = problem.experience(weights, problem.fresh_seeds(episodes))
        self._outlook.note_rewards(found.rewards)
        self._note(found.returns, problem.budget.steps - before)
        return found

    def _note(self, returns: Floats, steps: int) -> None:
        self._outlook.note_returns(returns)
        self._episode_length = steps / returns.size

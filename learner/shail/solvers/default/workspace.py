"""The problem as the searches see it: in whitened coordinates, with batches of a set cost."""

import numpy as np

from shail.fitting.whitening import Whitening
from shail.problem import FEW_EPISODES, Experience, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.contest import ROUNDS
from shail.solvers.default.outlook import ReturnBounds
from shail_protocol.episodes import Floats

SPAN_SHARE = 0.04
"""A feature's scale is at least this share of its declared range."""
SURVEY_STEPS = 300
STEPS_A_GENERATION = 3000
RIDGE = 0.1
"""Of the whitening. A light one stretches the directions that the survey hardly saw."""


class Workspace:
    """A few demonstrations say little about the scale of a feature, so it comes from a survey:
    some episodes under `weights`. All the weights that go in and out of here are whitened."""

    stalled = False
    """Whether the search's last proposal gained nothing, though much is left to gain.

    Near the ceiling, bolder steps would buy a little V with much of what the teacher taught.
    """

    def __init__(
        self, problem: Problem, admissible: Admissible, outlook: ReturnBounds, weights: Floats
    ) -> None:
        self.problem, self.rng, self.outlook = problem, problem.rng, outlook
        survey = self._explore(weights, 1)
        if (count := min(SURVEY_STEPS // len(survey.pairs), 64)) > 1:
            survey = self._explore(weights, count)
        self.whitening = Whitening(survey.pairs.inputs, RIDGE, problem.basis.spans * SPAN_SHARE)
        self.states = self.whitening.pairs(survey.pairs)
        self.survey = survey._replace(pairs=self.states)
        self.admissible = admissible.whitened(self.whitening)

    def returns(self, candidates: Floats, wave: int) -> tuple[Floats, bool]:
        """Mean returns of the first few candidates on the same fresh episodes, and whether it is
        the last call for a proposal.

        They play in waves until a generation's steps are spent. Poor ones often end early, and so
        leave room for more.
        """
        problem, before = self.problem, self.problem.budget.steps
        count = max(int(STEPS_A_GENERATION / self._episode_length / len(candidates)), 1)
        seeds, found = problem.fresh_seeds(count), np.empty((0, count))
        for first in range(0, len(candidates), wave):
            weights = self.whitening.restore(candidates[first : first + wave])
            found = np.vstack([found, problem.returns(weights, seeds)])
            last_call = self.is_last_call(wave * count * self._longest_episode)
            if last_call or (first > 0 and problem.budget.steps - before >= STEPS_A_GENERATION):
                break
        self._note(found, problem.budget.steps - before)
        return found.mean(axis=1), last_call

    def is_last_call(self, next_steps: int) -> bool:
        """Whether these steps would leave too few for a challenger's first round."""
        return self.problem.budget.left - next_steps < ROUNDS.first * self._longest_episode

    @property
    def affords_many_contests(self) -> bool:
        return self.problem.budget.max_steps >= FEW_EPISODES * self._longest_episode

    @property
    def _longest_episode(self) -> int:
        """Unless the survey's episodes were all alike, a better policy may last to the horizon."""
        lengths, horizon = self.survey.lengths, self.problem.simulator.environment.horizon
        alike = len(lengths) > 2 and lengths.min() == lengths.max()
        return min(int(lengths[0]) * self.problem.repeat, horizon) if alike else horizon

    def experience(self, weights: Floats, steps: int) -> Experience:
        """Episodes of about so many steps in all, in which the policy draws its actions."""
        count = min(max(int(steps / self._episode_length), 4), 1024)
        found = self._explore(self.whitening.restore(weights), count)
        self.states = self.whitening.pairs(found.pairs)
        return found._replace(pairs=self.states)

    def _explore(self, weights: Floats, episodes: int) -> Experience:
        problem, before = self.problem, self.problem.budget.steps
        found = problem.experience(weights, problem.fresh_seeds(episodes))
        self.outlook.note_rewards(found.rewards)
        self._note(found.returns, problem.budget.steps - before)
        return found

    def _note(self, returns: Floats, steps: int) -> None:
        self.outlook.note_returns(returns)
        self._episode_length = steps / returns.size

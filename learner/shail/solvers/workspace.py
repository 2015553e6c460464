"""The problem as the searches see it: in whitened coordinates, with batches of a set cost."""

import numpy as np

from shail.problem import Experience, Problem
from shail.solvers.admissible import Admissible
from shail.solvers.outlook import Outlook
from shail.solvers.pace import Pace
from shail.whitening import Whitening
from shail_protocol.episodes import Floats

SPAN_SHARE = 0.04
"""A feature's scale is at least this share of its declared range."""
SURVEY_STEPS = 300
STEPS_A_GENERATION, HURRIED_STEPS_A_GENERATION = 3000, 1500
RIDGE, HURRIED_RIDGE = 0.1, 1.0
"""Of the whitening. A light one stretches the directions that the survey hardly saw."""


class Workspace:
    """A few demonstrations say little about the scale of a feature, so it comes from a survey:
    some episodes under `weights`. All the weights that go in and out of here are whitened."""

    stalled = False
    """Whether the search's last proposal gained nothing, though much is left to gain.

    Near the ceiling, bolder steps would buy a little V with much of what the teacher taught.
    """

    def __init__(
        self,
        problem: Problem,
        admissible: Admissible,
        outlook: Outlook,
        weights: Floats,
        may_hurry: bool,
    ) -> None:
        self.problem, self.rng, self.outlook = problem, problem.rng, outlook
        survey = self._explore(weights, 1)
        if (count := min(SURVEY_STEPS // len(survey.pairs), 64)) > 1:
            survey = self._explore(weights, count)
        self.pace = Pace(problem, survey.lengths, may_hurry)
        ridge = HURRIED_RIDGE if self.pace.hurried else RIDGE
        self.whitening = Whitening(survey.pairs.inputs, ridge, problem.basis.spans * SPAN_SHARE)
        self.states = self.whitening.pairs(survey.pairs)
        self.admissible = admissible.whitened(self.whitening)

    def returns(self, candidates: Floats, wave: int) -> tuple[Floats, bool]:
        """Mean returns of the first few candidates on the same fresh episodes, and whether it is
        the last call for a proposal.

        They play in waves until a generation's steps are spent or, in a hurry, until half a wave
        has reached the ceiling. Poor ones often end early, and so leave room for more.
        """
        problem, pace, before = self.problem, self.pace, self.problem.budget.steps
        steps = HURRIED_STEPS_A_GENERATION if pace.hurried else STEPS_A_GENERATION
        seeds = problem.fresh_seeds(max(int(steps / self._episode_length / len(candidates)), 1))
        found = np.empty((0, len(seeds)))
        for first in range(0, len(candidates), wave):
            weights = self.whitening.restore(candidates[first : first + wave])
            found = np.vstack([found, problem.returns(weights, seeds)])
            perfect = self.outlook.reaches_ceiling(found).all(axis=1).sum()
            spent = first > 0 and problem.budget.steps - before >= steps
            last = pace.is_last_call(wave * len(seeds) * pace.whole_episode)
            if spent or last or (pace.hurried and 2 * perfect >= wave):
                break
        self._note(found, problem.budget.steps - before)
        return found.mean(axis=1), last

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

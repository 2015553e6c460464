"""Cross-entropy search inside the learnt model, which costs no step of the simulator."""

from math import inf

import numpy as np

from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import search
from shail.solvers.default.imagination import Imagination
from shail.solvers.default.linear import WhitenedSpace, softening
from shail_protocol.episodes import Floats


class ModelSearch:
    def __init__(self, contest: Contest) -> None:
        self._contest, self._survey = contest, contest.survey
        self._problem, self._tuning = contest.survey.problem, contest.survey.tuning
        self._last_turn = self._turns = 0

    @property
    def cost(self) -> float:
        """It has nothing new to say until the replay has doubled: twice, if it last lost."""
        survey = self._survey
        if survey.is_flat or not survey.can_imagine_episodes:
            return inf
        growth = 2 if self._contest.champion.author is self else 4
        return max(growth * self._last_turn - self._problem.replay.added, 0)

    def propose(self) -> Floats | None:
        survey, problem, champion = self._survey, self._problem, self._contest.champion.weights
        if missing := self.cost:
            space = WhitenedSpace(survey)
            weights = space.restore(space.member(champion))
            outputs = problem.basis(survey.states(weights.shape[1])) @ weights.T
            factors = softening(problem.distribution, outputs, self._tuning.exploration)
            survey.explore(weights * factors[:, None], min(missing, problem.budget.left / 3))
        self._last_turn, self._turns = problem.replay.added, self._turns + 1

        space, imagination = WhitenedSpace(survey), Imagination(survey)
        is_tied = False

        def values(candidates: Floats) -> Floats:
            nonlocal is_tied
            weights = problem.baseline.model(space.restore(candidates)).weights
            found = imagination.values(
                lambda inputs, who: np.matvec(weights[who], problem.basis.feature_map(inputs)),
                len(candidates),
                self._tuning.imagined_starts,
            )
            is_tied = float(found.max() - np.median(found)) < self._tuning.tie * survey.span
            return found

        # Cloning may be a trap or a good start, so every other turn keeps close to it.
        generations = search(space, self._contest, values, trusts_start=self._turns % 2 == 0)
        for _ in range(self._tuning.imagined_generations):
            mean = next(generations)
            if is_tied:
                break
        return space.proposal(mean)

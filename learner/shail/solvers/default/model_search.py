"""Cross-entropy search inside the learnt model, which costs no step of the simulator."""

from itertools import islice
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
        self._last_turn = 0

    @property
    def cost(self) -> float:
        """It has nothing new to say until the replay has doubled."""
        survey = self._survey
        if survey.is_flat or not survey.can_imagine_episodes:
            return inf
        return max(2 * self._last_turn - self._problem.replay.added, 0)

    def propose(self) -> Floats | None:
        survey, problem, champion = self._survey, self._problem, self._contest.champion.weights
        if missing := self.cost:
            space = WhitenedSpace(survey)
            weights = space.restore(space.member(champion))
            outputs = problem.basis(survey.states(weights.shape[1])) @ weights.T
            factors = softening(problem.distribution, outputs, self._tuning.exploration)
            survey.explore(weights * factors[:, None], min(missing, problem.budget.left / 3))
        self._last_turn = problem.replay.added

        space, imagination = WhitenedSpace(survey), Imagination(survey)

        def values(candidates: Floats) -> Floats:
            weights = problem.baseline.model(space.restore(candidates)).weights
            return imagination.values(
                lambda inputs, who: np.matvec(weights[who], problem.basis.feature_map(inputs)),
                len(candidates),
                self._tuning.imagined_starts,
            )

        generations = search(space, self._contest, values)
        *_, mean = islice(generations, self._tuning.imagined_generations)
        return space.proposal(mean)

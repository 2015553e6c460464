"""Cross-entropy search inside the learnt model, which costs no step of the simulator."""

from itertools import islice
from math import inf

import numpy as np

from shail.policies.distributions import random_noise
from shail.simulation.replay import Transitions
from shail.solvers.default.contest import Contest
from shail.solvers.default.cross_entropy import search
from shail.solvers.default.dynamics import MOST_DECISIONS, Dynamics
from shail.solvers.default.linear import WhitenedSpace, softening
from shail_protocol.episodes import Floats

REACH = 2.0
"""The model is believed up to this many times as far as play has gone, in each input."""


class ModelSearch:
    def __init__(self, contest: Contest) -> None:
        self._contest, self._survey = contest, contest.survey
        self._problem, self._tuning = contest.survey.problem, contest.survey.tuning
        self._proposed: Floats | None = None
        self._last_turn = self._failures = 0

    @property
    def cost(self) -> float:
        """After each failure it waits for twice as much news as before."""
        survey, replay = self._survey, self._problem.replay
        if survey.is_flat or survey.trust < self._tuning.least_trust:
            return inf
        has_won = self._proposed is None or self._proposed is self._contest.champion.weights
        wait = 0 if has_won else self._tuning.growth * 2**self._failures
        return max(self._last_turn * (1 + wait) - replay.added, 0)

    def propose(self) -> Floats | None:
        survey, problem, champion = self._survey, self._problem, self._contest.champion.weights
        if missing := self.cost:
            space = WhitenedSpace(survey)
            weights = space.restore(space.member(champion))
            outputs = problem.basis(survey.states(weights.shape[1])) @ weights.T
            factors = softening(problem.distribution, outputs, self._tuning.exploration)
            survey.explore(weights * factors[:, None], min(missing, problem.budget.left / 3))
        self._failures = 0 if self._proposed is champion else self._failures + bool(self._last_turn)
        self._last_turn = problem.replay.added

        space, dynamics = WhitenedSpace(survey), survey.dynamics()
        steps = Transitions.of(problem.replay.latest(MOST_DECISIONS))
        generations = search(
            space, self._contest, lambda stack: self._returns(dynamics, steps, space.restore(stack))
        )
        *_, mean = islice(generations, self._tuning.imagined_generations)
        self._proposed = space.proposal(mean)
        return self._proposed

    def _returns(self, dynamics: Dynamics, steps: Transitions, candidates: Floats) -> Floats:
        """What the model expects of each, from a few states that episodes really started in.

        One that strays far from all that was played is taken to earn the worst from then on.
        """
        problem, survey, tuning = self._problem, self._survey, self._tuning
        known = np.vstack([steps.inputs, problem.baseline.examples.inputs[:MOST_DECISIONS]])
        centre = (known.max(axis=0) + known.min(axis=0)) / 2
        reach = np.maximum(REACH * np.ptp(known, axis=0) / 2, survey.spans / 4) + 1e-9
        starts = problem.rng.choice(steps.first_inputs, tuning.imagined_starts)
        players, inputs = (
            np.repeat(np.arange(len(candidates)), len(starts)),
            np.tile(starts, (len(candidates), 1)),
        )
        model, distribution = problem.baseline.model(candidates), problem.distribution
        alive, totals = np.ones(len(inputs)), np.zeros(len(candidates))
        for left in reversed(range(int(min(survey.decisions, tuning.imagined_horizon)))):
            outputs = np.matvec(model.weights[players], problem.basis.feature_map(inputs))
            noise = None
            if problem.acting.sample:
                noise = random_noise(distribution.space, problem.rng, (len(inputs),))
            step = dynamics.step(
                inputs, distribution.sample(distribution.standardised(outputs), noise)
            )
            strays = (np.abs(step.inputs - centre) > reach).any(axis=1)
            ending = step.last_rewards + left * survey.endings.rate
            going = step.rewards + strays * left * min(survey.worst_step, 0)
            earned = alive * (step.endings * ending + (1 - step.endings) * going)
            totals += np.bincount(players, earned, len(totals))
            alive *= (1 - step.endings) * ~strays
            kept = alive > 0.01
            players, inputs, alive = players[kept], step.inputs[kept], alive[kept]
            if not len(players):
                break
        return totals

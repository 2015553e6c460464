"""Whole episodes inside the learnt model."""

from collections.abc import Callable

import numpy as np

from shail.policies.distributions import random_noise
from shail.simulation.replay import Transitions
from shail.solvers.default.dynamics import MOST_DECISIONS
from shail.solvers.default.survey import Survey
from shail_protocol.episodes import Floats, Integers

type Players = Callable[[Floats, Integers], Floats]
"""From inputs, and the player that faces each row, to outputs in the simulator's units."""

MIDWAY = 32


class Imagination:
    """An episode that strays far from all that was played risks earning the worst from there."""

    def __init__(self, survey: Survey, midway: bool = False) -> None:
        """With `midway`, some episodes start at any state of the replay. Its few first states may
        all be easy."""
        self._survey, self._dynamics = survey, survey.dynamics()
        steps = Transitions.of(survey.problem.replay.latest(MOST_DECISIONS))
        shown = survey.problem.baseline.examples.inputs[:MOST_DECISIONS]
        known = np.vstack([steps.inputs, shown])
        self._starts = np.unique(np.vstack([steps.first_inputs, shown[:1]]), axis=0)
        if midway:
            others = survey.problem.rng.choice(known, max(len(self._starts), MIDWAY))
            self._starts = np.vstack([np.resize(self._starts, others.shape), others])
        self._worst_step = steps.rewards[~steps.terminated].min()
        self._worst_end = steps.rewards[steps.terminated].min(initial=0)
        self._centre = (known.max(axis=0) + known.min(axis=0)) / 2
        self._reach = np.maximum(survey.tuning.reach * np.ptp(known, axis=0) / 2, survey.spans / 4)

    def values(self, players: Players, count: int, episodes: int) -> Floats:
        """Of so many players, all from the same few starts."""
        survey, problem, rng = self._survey, self._survey.problem, self._survey.problem.rng
        distribution, starts = (
            problem.distribution,
            np.resize(rng.permutation(self._starts), (episodes, len(self._centre))),
        )
        lanes, inputs = np.arange(count * len(starts)), np.tile(starts, (count, 1))
        alive, (totals, efforts, lengths) = np.ones(len(lanes)), np.zeros((3, len(lanes)))
        for left in reversed(range(int(min(survey.decisions, survey.tuning.imagined_horizon)))):
            outputs = distribution.standardised(players(inputs, lanes // len(starts)))
            noise = (
                random_noise(distribution.space, rng, lanes.shape)
                if problem.acting.sample
                else None
            )
            actions = distribution.sample(outputs, noise)
            efforts[lanes] += survey.efforts(inputs, actions)
            step = self._dynamics.step(inputs, actions)
            inputs = step.inputs.clip(self._centre - self._reach, self._centre + self._reach)
            strays = survey.tuning.stray_risk * (np.abs(inputs - step.inputs) > 1e-9).any(axis=1)
            ending = step.last_rewards + left * survey.endings.rate
            going = step.rewards + strays * (left * min(self._worst_step, 0) + self._worst_end)
            totals[lanes] += alive * (step.endings * ending + (1 - step.endings) * going)
            lengths[lanes] += 1
            alive *= (1 - step.endings) * (1 - strays)
            kept = alive > 0.01
            lanes, inputs, alive = lanes[kept], inputs[kept], alive[kept]
            if not len(lanes):
                break
        values = totals - survey.price_of(efforts / lengths)
        return np.asarray(values.reshape(count, -1).mean(axis=1))

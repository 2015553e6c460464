"""The start of episodes inside a model that is learnt from the replay."""

import numpy as np

from shail.fitting.baseline import Candidate
from shail.runs.diagnosis.case import Case
from shail.simulation.replay import Transitions
from shail.solvers.default.dynamics import Dynamics
from shail.solvers.default.tuning import DEFAULT
from shail_protocol.episodes import Floats

DECISIONS = 50
"""Of each episode."""

_FEWEST_STEPS, _MOST_STEPS = 100, 4000


class Preview:
    def __init__(self, case: Case) -> None:
        self._case, steps = case, Transitions.of(case.sample(_MOST_STEPS))
        self._dynamics = Dynamics(case.problem, steps)
        self.states = steps.inputs
        starts = [episode.inputs[0] for episode in case.episodes]  # Many share their seeds.
        self._starts = case.problem.rng.permutation(np.unique(starts, axis=0))
        self.is_trusted = self._dynamics.episode_trust >= DEFAULT.least_trust
        known = np.vstack([steps.inputs, case.problem.baseline.examples.inputs[:_MOST_STEPS]])
        margin = np.ptp(known, axis=0) / 2
        self._bounds = known.min(axis=0) - margin, known.max(axis=0) + margin

    @staticmethod
    def suits(case: Case) -> bool:
        steps = sum(len(episode.rewards) - episode.terminated for episode in case.trained)
        return steps >= _FEWEST_STEPS and Dynamics.suits(case.problem)

    def returns(self, weights: Candidate, episodes: int, first: int = 0) -> Floats:
        """Of greedy play by one policy or a stack, from real starts: (policies, episodes)."""
        problem, distribution = self._case.problem, self._case.problem.distribution
        model = problem.baseline.model(weights)
        is_stack = model.weights.ndim == 3
        count = len(model.weights) if is_stack else 1
        starts = np.resize(np.roll(self._starts, -first, axis=0), (episodes, self.states.shape[1]))
        inputs = np.tile(starts, (count, 1))
        alive, totals = np.ones(len(inputs)), np.zeros(len(inputs))
        for _ in range(min(-(-problem.horizon // problem.acting.repeat), DECISIONS)):
            if is_stack:
                seen = problem.basis.feature_map(inputs).reshape(count, episodes, -1)
                outputs = (seen @ model.weights.mT).reshape(len(inputs), -1)
            else:
                outputs = model(inputs)
            actions = distribution.sample(distribution.standardised(outputs), None)
            step = self._dynamics.step(inputs, actions)
            rewards = step.endings * step.last_rewards + (1 - step.endings) * step.rewards
            totals += alive * (rewards - self._case.charge)
            inputs, alive = step.inputs.clip(*self._bounds), alive * (1 - step.endings)
        return totals.reshape(count, episodes)

"""How long an episode of training may take, where the task has no time limit."""

from collections import deque

import numpy as np

from shail.simulation.simulator import Simulator
from shail_protocol.episodes import TERMINATED, Rollouts

LEAST = 1000
STUCK = 4
"""An episode is given up after this many times the usual length of those that ended."""


class Horizon:
    """A policy in training may well go round in circles. It is not worth the safety limit."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._guess = simulator, LEAST
        self._lengths: deque[int] = deque(maxlen=100)

    @property
    def is_known(self) -> bool:
        return bool(self._lengths) or not self._simulator.environment.open_ended

    @property
    def steps(self) -> int:
        environment = self._simulator.environment
        if not environment.open_ended:
            return environment.horizon
        usual = STUCK * int(np.median(self._lengths)) if self._lengths else self._guess
        return min(max(usual, LEAST), environment.horizon)

    def note(self, rollouts: Rollouts, limit: int) -> bool:
        """Learn from episodes that had so many steps each, and say whether all of them ended."""
        ended = (rollouts.endings == TERMINATED) | (rollouts.lengths < limit)
        self._lengths.extend(rollouts.lengths[ended].tolist())
        return bool(ended.all())

    def extend(self, unfinished: Rollouts) -> bool:
        """While no episode has ended, allow more steps. Say whether this one should have them:
        not if it kept returning to the same states."""
        self._simulator.require_ended(unfinished)
        self._guess *= 2
        states = unfinished.columns.get("features")
        return states is None or 2 * len(np.unique(states, axis=0)) > len(states)

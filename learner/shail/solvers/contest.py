"""Keep the best policy so far, and give it up only for a gain that fresh episodes confirm."""

import numpy as np

from shail.problem import Found, Problem
from shail_protocol.episodes import Floats

ROUNDS = np.array([4, 8, 16, 32, 64])
"""Episodes played by the end of each round. Short episodes get a multiple of these."""
EARLY_Z, FINAL_Z = 3.0, 1.65
"""The standard errors that a gain must clear before the last round, and after it."""


class Contest:
    """The champion and each challenger play the same episodes, on which neither was trained."""

    def __init__(self, problem: Problem, champion: Floats, multiple: int) -> None:
        self._problem, self.champion = problem, champion
        self._rounds = ROUNDS * multiple
        self._seeds = problem.fresh_seeds(self._rounds[-1])
        self._returns = np.empty(0)

    @property
    def found(self) -> Found:
        return Found(self.champion, float(self._returns.mean()) if len(self._returns) else None)

    def champion_always_reaches(self, value: float) -> bool:
        """Whether it earns this much in every episode. It plays no more of them than it must."""
        for count in self._rounds:
            self._returns = self._played(self.champion, self._returns, count)
            if self._returns.min() < value:
                return False
        return True

    def challenge(self, challenger: Floats) -> bool:
        """Whether the challenger wins, and so is the champion."""
        returns = np.empty(0)
        for count in self._rounds:
            self._returns = self._played(self.champion, self._returns, count)
            returns = self._played(challenger, returns, count)
            gains = returns - self._returns[:count]
            gains[np.isclose(returns, self._returns[:count], rtol=1e-9, atol=0)] = 0
            gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(count)
            last = count == self._rounds[-1]
            if gain > (FINAL_Z if last else EARLY_Z) * error or (last and gains.min() >= 0 < gain):
                self.champion, self._returns = challenger, returns
                return True
            if gain < (-error if count < self._rounds[2] else 0.5 * error):
                break
        return False

    def _played(self, weights: Floats, known: Floats, count: int) -> Floats:
        if len(known) >= count:
            return known
        return np.append(
            known, self._problem.returns(weights[None], self._seeds[len(known) : count])
        )

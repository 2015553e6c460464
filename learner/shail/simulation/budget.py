"""Counting simulator steps and seconds against a user's limits."""

import time
from dataclasses import dataclass, field
from math import inf

import numpy as np


class BudgetSpent(BaseException):
    """Stops a solver from inside its rollouts, as Ctrl-C would. The argument names the limit."""


@dataclass
class Budget:
    max_steps: float = inf
    deadline: float = inf
    """On the clock of `time.monotonic`."""
    steps: int = field(default=0, init=False)
    started: float = field(default_factory=time.monotonic, init=False)

    @property
    def left(self) -> float:
        return self.max_steps - self.steps

    def spend(self, steps: int) -> None:
        self.steps += steps
        if time.monotonic() > self.deadline:
            raise BudgetSpent("max_seconds")

    def require(self, steps: int) -> None:
        self.spend(0)
        if steps > self.left:
            raise BudgetSpent("max_steps")

    def affordable(self, episodes: int, horizon: int) -> tuple[int, int]:
        """How many of these episodes may start together, and the steps that each may take.

        Where not even one surely fits, it gets what is left, since it may well end sooner.
        """
        self.require(1)
        return int(np.clip(self.left / horizon, 1, episodes)), int(min(horizon, self.left))

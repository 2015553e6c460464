"""Counting simulator steps and seconds against a user's limits."""

import time
from dataclasses import dataclass, field
from math import inf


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

    def affordable(self, count: int, steps_each: int) -> int:
        """How many of `count` things surely fit, if each takes at most `steps_each`."""
        self.spend(0)
        fitting = int(min(count, self.left / steps_each))
        if not fitting:
            raise BudgetSpent("max_steps")
        return fitting

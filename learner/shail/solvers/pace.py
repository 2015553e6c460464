"""How a search makes the most of a limit on steps."""

from shail.problem import Problem
from shail.solvers.contest import ROUNDS
from shail_protocol.episodes import Integers

FEW_EPISODES = 50


class Pace:
    """A search is `hurried` if it may be, and the limit pays for few whole episodes."""

    def __init__(self, problem: Problem, lengths: Integers, may_hurry: bool) -> None:
        """Unless the survey's `lengths` are all alike, a better policy may last to the horizon."""
        self._budget, horizon = problem.budget, problem.simulator.environment.horizon
        alike = len(lengths) > 2 and lengths.min() == lengths.max()
        self.whole_episode = min(int(lengths[0]) * problem.repeat, horizon) if alike else horizon
        self.hurried = may_hurry and self._budget.left < FEW_EPISODES * self.whole_episode

    def is_last_call(self, next_steps: int) -> bool:
        """Whether these steps would leave too few for a challenger's first round."""
        return self._budget.left - next_steps < ROUNDS[0] * self.whole_episode

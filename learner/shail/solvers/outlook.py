"""The range of returns, as far as the searches have seen it."""

from shail.problem import Problem
from shail_protocol.episodes import Floats


class Outlook:
    """`ceiling` is what an episode would earn if every step were the best one seen so far.

    It says nothing where it is below 0, since a shorter episode would then earn more.
    """

    def __init__(self, problem: Problem) -> None:
        self._decisions = -(-problem.simulator.environment.horizon // problem.repeat)
        self._lowest, self.ceiling = 0.0, -float("inf")

    @property
    def span(self) -> float:
        """From the worst return, or from earning nothing, up to the ceiling."""
        return self.ceiling - self._lowest

    def note_returns(self, returns: Floats) -> None:
        self._lowest = min(self._lowest, returns.min())
        self.ceiling = max(self.ceiling, returns.max())

    def note_rewards(self, rewards: Floats) -> None:
        self.ceiling = max(self.ceiling, rewards.max() * self._decisions)

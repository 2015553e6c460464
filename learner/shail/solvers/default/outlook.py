"""The range of returns, as far as the searches have seen it."""

from shail.problem import Problem
from shail_protocol.episodes import Flags, Floats


class ReturnBounds:
    """`ceiling` is what an episode would earn if every step were the best one seen so far."""

    def __init__(self, problem: Problem) -> None:
        self._decisions = problem.decisions
        self._lowest, self.ceiling = 0.0, -float("inf")

    @property
    def span(self) -> float:
        """From the worst return, or from earning nothing, up to the ceiling."""
        return self.ceiling - self._lowest

    def reaches_ceiling(self, returns: Floats, share: float = 1e-9) -> Flags:
        """To within a share of the span, or by default to within rounding.

        Nothing reaches a ceiling below 0, since a shorter episode would earn more. And if every
        reward so far was 0, the first may be yet to be found.
        """
        is_real = self.ceiling >= 0 and self.span > 0
        return (returns >= self.ceiling - share * self.span) & is_real

    def note_returns(self, returns: Floats) -> None:
        self._lowest = min(self._lowest, returns.min())
        self.ceiling = max(self.ceiling, returns.max())

    def note_rewards(self, rewards: Floats) -> None:
        self.ceiling = max(self.ceiling, rewards.max() * self._decisions)

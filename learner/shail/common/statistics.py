"""Means with confidence intervals, in memory that does not grow with the sample."""

import numpy as np
from scipy.special import stdtrit

from shail_protocol.episodes import Floats


class Ratio:
    """A running estimate of sum(y) / sum(x) over episodes. With every x at 1 it is a mean."""

    def __init__(self) -> None:
        self._count, self._shift = 0, 0.0
        self._sums, self._products = np.zeros(2), np.zeros((2, 2))

    def add(self, y: Floats, x: Floats) -> None:
        if not self._count:
            self._shift = y[0] / x[0]  # Small residuals keep the sums of squares accurate.
        pair = np.stack([y - self._shift * x, x])
        self._count += len(y)
        self._sums += pair.sum(axis=1)
        self._products += pair @ pair.T

    @property
    def value(self) -> float | None:
        return float(self._shift + self._sums[0] / self._sums[1]) if self._count else None

    @property
    def interval(self) -> float | None:
        """Half the width of a 95% confidence interval, by the delta method and Student's t."""
        if self._count < 2:
            return None
        residual = np.array([1, -self._sums[0] / self._sums[1]])
        squares = max(residual @ self._products @ residual, 0) * self._count / (self._count - 1)
        return float(stdtrit(self._count - 1, 0.975) * np.sqrt(squares) / self._sums[1])

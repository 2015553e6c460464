"""Means with confidence intervals, in memory that does not grow with the sample."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from shail_protocol.episodes import Floats


class Ratio:
    """A running estimate of sum(y) / sum(x) over episodes. With every x at 1 it is a mean.

    Given a row for each of two players on the same episodes, it is the first's less the second's.
    """

    def __init__(self) -> None:
        self._count, self._shifts = 0, np.zeros(1)
        self._sums, self._products = np.zeros(1), np.zeros(1)

    def add(self, y: Floats, x: Floats) -> None:
        y, x = np.atleast_2d(y, x)
        if not self._count:
            self._shifts = y[:, 0] / x[:, 0]  # Small residuals keep the sums of squares accurate.
        rows = np.vstack([y - self._shifts[:, None] * x, x])
        self._count += y.shape[1]
        self._sums, self._products = self._sums + rows.sum(axis=1), self._products + rows @ rows.T

    @property
    def value(self) -> float | None:
        if not self._count:
            return None
        y, x = self._sums.reshape(2, -1)
        return float(self._signs @ (self._shifts + y / x))

    @property
    def interval(self) -> float | None:
        """Half the width of a 95% confidence interval, by the delta method and Student's t."""
        if self._count < 2:
            return None
        y, x = self._sums.reshape(2, -1)
        signs = self._signs * (x[0] / x)
        residual = np.append(signs, -signs * y / x)
        squares = max(residual @ self._products @ residual, 0) * self._count / (self._count - 1)
        return float(stdtrit(self._count - 1, 0.975) * np.sqrt(squares) / x[0])

    @property
    def _signs(self) -> Floats:
        return np.array([1.0, -1.0])[: len(self._shifts)]


def upper_bound(count: int, trials: int) -> float:
    """On the chance of what happened so often, with 95% confidence (Clopper and Pearson)."""
    return float(betaincinv(count + 1, trials - count, 0.95)) if count < trials else 1.0

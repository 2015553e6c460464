"""The policies that `shail` may return, and the way back to them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from shail.fitting.likelihood import Pairs
from shail.fitting.regression import pull_towards_pairs
from shail.fitting.whitening import Whitening
from shail.problem import Problem
from shail_protocol.episodes import Floats

ACCURACY_SLACK = 0.02
_ROUNDING = 1e-6
"""We stay this far inside the set, for each pair, so that no change of basis rounds us out."""


@dataclass
class Admissible:
    """Weights that reach the floor and keep the reference fit's accuracy.

    Weights that get every pair right count as reaching the floor, since `scaled_to_floor` takes
    them there without changing one greedy action.
    """

    pairs: Pairs
    floor: float
    least_accuracy: float
    pull: float = 1.0
    """The λ that the last projection needed, which is a good start for the next."""

    @classmethod
    def of(cls, problem: Problem) -> Admissible:
        pairs = problem.pairs.merged()
        accuracy = pairs.mean(pairs.margins(problem.fits.reference_weights) > _ROUNDING)
        least = 1.0 if accuracy == 1 else accuracy - ACCURACY_SLACK
        return cls(pairs, problem.floor + _ROUNDING * pairs.total, least)

    def whitened(self, whitening: Whitening) -> Admissible:
        return replace(self, pairs=whitening.pairs(self.pairs))

    def thinned(self, most: int, member: Floats) -> Admissible:
        """Much the same set, from at most so many pairs."""
        if len(self.pairs) <= most:
            return self
        if self.least_accuracy == 1:
            return replace(self, pairs=self.pairs[np.argsort(self.pairs.margins(member))[:most]])
        pairs = self.pairs[:: 1 + len(self.pairs) // most]
        room = (self.pairs.log_likelihood(member) - self.floor) * pairs.total / self.pairs.total
        spare_accuracy = self.pairs.accuracy(member) - self.least_accuracy
        floor = pairs.log_likelihood(member) - room
        return Admissible(pairs, floor, pairs.accuracy(member) - spare_accuracy)

    def contains(self, weights: Floats) -> Any:
        accuracy = self.pairs.mean(self.pairs.margins(weights) > _ROUNDING)
        if self.least_accuracy == 1:
            return accuracy == 1
        likely = self.pairs.log_likelihood(weights) >= self.floor
        return (accuracy == 1) | (likely & (accuracy >= self.least_accuracy))

    def scaled_to_floor(self, weights: Floats) -> Floats:
        """Admissible weights, made as much surer as it takes to be feasible."""

        def room(log_scale: float) -> float:
            return float(self.pairs.log_likelihood(weights * np.exp(log_scale)) - self.floor)

        if room(0) >= 0:
            return weights
        return np.asarray(weights * np.exp(brentq(room, 0, 40, xtol=1e-4) + 2e-4))

    def project(self, target: Floats, member: Floats) -> Floats:
        """Admissible weights near `target`. `member` is some that are known to be admissible.

        The nearest feasible θ minimises ½|θ − target|² − λ·L(θ) for some λ, so raise λ until
        the minimiser is admissible.
        """
        if self.contains(target):
            return target
        weights, pull = target, self.pull / 4
        for _ in range(16):
            weights = pull_towards_pairs(
                self.pairs, weights, target, 1, pull, maxiter=100, ftol=1e-5
            )
            if self.contains(weights):
                self.pull = pull
                return weights
            pull *= 4
        for share in 0.5 ** np.arange(10, 0, -1):
            if self.contains(blend := (1 - share) * weights + share * member):
                return np.asarray(blend)
        return member

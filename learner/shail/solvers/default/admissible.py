"""The policies that `shail` may return, and the way back to them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq

from shail.fitting.likelihood import USUAL_SLACK, Pairs
from shail.fitting.regression import pull_towards_pairs
from shail.fitting.whitening import Whitening
from shail_protocol.episodes import Floats

ACCURACY_SLACK = 0.02
_ROUNDING = 1e-6
"""We stay this far inside the set, for each pair, so that no change of basis rounds us out."""


@dataclass
class Admissible:
    """Policies that reach the floor, and keep the accuracy of the fit that set it.

    Choices that are all right cost no likelihood here, since larger logits take that cost away
    without changing one greedy action. `sharpness` says how much larger.
    """

    pairs: Pairs
    floor: float
    least_accuracy: float
    pull: float = 1.0
    """The λ that the last projection needed, which is a good start for the next."""

    @classmethod
    def of(cls, pairs: Pairs, floor: float, reference: Floats) -> Self:
        """`reference` is the outputs of the fit that set the floor.

        Whatever slack the user gives beyond the default is slack in accuracy too.
        """
        accuracy = _accuracy(pairs, reference)
        slack = float(pairs.log_likelihood_of(reference) - floor) / pairs.total
        least = 1.0 if accuracy == 1 else accuracy - ACCURACY_SLACK
        least -= max(round(slack - USUAL_SLACK, 4), 0)
        return cls(pairs, floor + _ROUNDING * pairs.total, least, min(100 / pairs.total, 1))

    def whitened(self, whitening: Whitening) -> Self:
        return replace(self, pairs=whitening.pairs(self.pairs))

    def thinned(self, most: int, member: Floats) -> Admissible:
        """Much the same set, from at most so many pairs."""
        if len(self.pairs) <= most:
            return self
        if self.least_accuracy == 1 and not len(self.pairs.distribution.spreads):
            return replace(self, pairs=self.pairs[np.argsort(self.pairs.margins(member))[:most]])
        pairs = self.pairs[:: 1 + len(self.pairs) // most]
        room = (self.pairs.log_likelihood(member) - self.floor) * pairs.total / self.pairs.total
        spare = _accuracy(self.pairs, self.pairs.outputs(member)) - self.least_accuracy
        least = _accuracy(pairs, pairs.outputs(member)) - spare
        return Admissible(pairs, pairs.log_likelihood(member) - room, least)

    def contains(self, weights: Floats) -> Any:
        return self.admits(self.pairs.outputs(weights))

    def admits(self, outputs: Floats) -> Any:
        pairs, accuracy = self.pairs, _accuracy(self.pairs, outputs)
        likelihood = pairs.sum(pairs.distribution.numbers.log_prob(outputs, pairs.targets))
        if self.least_accuracy < 1:
            likelihood = np.where(accuracy == 1, likelihood, pairs.log_likelihood_of(outputs))
        return (likelihood > self.floor) & (accuracy >= self.least_accuracy)

    def sharpness(self, outputs: Floats) -> Floats:
        """A factor for each of these admissible outputs, with which they are feasible."""
        distribution = self.pairs.distribution

        def room(log_factor: float) -> float:
            sharpened = outputs * distribution.on_logits(np.exp(log_factor))
            return float(self.pairs.log_likelihood_of(sharpened) - self.floor)

        log_factor = 0 if room(0) >= 0 else brentq(room, 0, 40, xtol=1e-4) + 2e-4
        return distribution.on_logits(np.exp(log_factor))

    def feasible_form(self, weights: Floats) -> Floats:
        """Admissible weights, made as much surer as it takes to reach the floor."""
        return weights * self.sharpness(self.pairs.outputs(weights))[:, None]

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
                # A pull that is stronger than it need be has a wide fit learn its pairs by heart.
                return weights if self.least_accuracy == 1 else self._first_between(target, weights)
            pull *= 4
        return self._first_between(weights, member)

    def _first_between(self, outside: Floats, member: Floats) -> Floats:
        for share in 0.5 ** np.arange(7, 0, -0.5):
            if self.contains(blend := (1 - share) * outside + share * member):
                return np.asarray(blend)
        return member


def _accuracy(pairs: Pairs, outputs: Floats) -> Any:
    """The share of pairs in which every choice is right."""
    return pairs.mean(pairs.distribution.margins(outputs, pairs.targets) > _ROUNDING)

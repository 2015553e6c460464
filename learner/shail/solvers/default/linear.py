"""What the searches for linear policies share."""

import numpy as np
from scipy.optimize import brentq

from shail.fitting.baseline import Candidate
from shail.policies.distributions import Distribution
from shail.solvers.default.survey import Survey
from shail_protocol.episodes import Floats


class WhitenedSpace:
    """Coordinates in which the distance between weights is the change in what they do in play."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self.whitening = survey, survey.whitening()
        self.admissible = survey.admissible.whitened(self.whitening)
        self.restore = self.whitening.restore

    def member(self, champion: Candidate) -> Floats:
        """Admissible weights: the champion's, unless that is a network."""
        is_linear = isinstance(champion, np.ndarray)
        reference = self._survey.problem.fits.reference_weights
        return self.whitening.weights(np.asarray(champion) if is_linear else reference)

    def proposal(self, weights: Floats) -> Floats | None:
        """Feasible weights near these, in the problem's basis."""
        admissible, reference = self._survey.admissible, self._survey.problem.fits.reference_weights
        near = self.restore(self.admissible.project(weights, self.member(reference)))
        # Rounding can leave a projection outside, where play and pairs differ vastly in scale.
        return admissible.feasible_form(near) if admissible.contains(near) else None


def softening(distribution: Distribution, outputs: Floats, share: float) -> Floats:
    """A factor for each output, with which this share of the choices drawn are not the greedy."""

    def excess(log_temperature: float) -> float:
        softened = outputs / np.exp(log_temperature)
        greedy = [part.surest(softened).mean() for part in distribution.choices]
        return float(1 - np.mean(greedy) - share)

    if not distribution.choices or excess(-20) >= 0 or excess(40) <= 0:
        return distribution.on_logits(1.0)
    return distribution.on_logits(np.exp(-brentq(excess, -20, 40, xtol=0.01)))

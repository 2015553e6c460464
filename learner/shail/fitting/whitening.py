"""Coordinates in which the distance between weights is the change in a policy's logits."""

from dataclasses import replace

import numpy as np

from shail.fitting.basis import standardisation
from shail.fitting.likelihood import Pairs
from shail_protocol.episodes import Floats

_MOST_STATES = 20_000
MOST_WIDENING = 20


class Whitening:
    """A change of inputs after which those of a sample are uncorrelated, with variance near 1.

    `ridge` is added to each variance, so that what the sample hardly shows is not blown up.
    `hints` widens inputs that the sample has seen only a small part of.
    The constant input stays last, and stays 1.
    """

    def __init__(self, sample: Floats, ridge: float, hints: Floats | float = 0.0) -> None:
        values = sample[:: 1 + len(sample) // _MOST_STATES, :-1]
        self._mean, self._scale = values.mean(axis=0), standardisation(values)[1]
        self._scale = np.clip(hints, self._scale, MOST_WIDENING * self._scale)
        values = (values - self._mean) / (self._scale * np.sqrt(len(values)))
        if len(values) > values.shape[1]:
            variances, self._axes = np.linalg.eigh(values.T @ values)
        else:
            self._axes, spreads, _ = np.linalg.svd(values.T, full_matrices=False)
            variances = spreads**2
        self._variances, self._ridge = variances.clip(0) + ridge, ridge

    def inputs(self, inputs: Floats) -> Floats:
        whitened = np.ones_like(inputs)
        whitened[:, :-1] = self._stretch((inputs[:, :-1] - self._mean) / self._scale, -0.5)
        return whitened

    def pairs(self, pairs: Pairs) -> Pairs:
        return replace(pairs, inputs=self.inputs(pairs.inputs))

    def weights(self, weights: Floats) -> Floats:
        """The weights that give the same logits on whitened inputs."""
        slopes, bias = weights[..., :-1], weights[..., -1:]
        whitened = self._stretch(slopes * self._scale, 0.5)
        return np.concatenate([whitened, bias + slopes @ self._mean[:, None]], axis=-1)

    def restore(self, whitened: Floats) -> Floats:
        """The inverse of `weights`."""
        slopes = self._stretch(whitened[..., :-1], -0.5) / self._scale
        return np.concatenate([slopes, whitened[..., -1:] - slopes @ self._mean[:, None]], axis=-1)

    def _stretch(self, vectors: Floats, power: float) -> Floats:
        """Multiply by a power of the covariance. Off the sample's axes it is just the ridge."""
        extra = self._variances**power - self._ridge**power
        return np.asarray(
            vectors * self._ridge**power + (vectors @ self._axes * extra) @ self._axes.T
        )

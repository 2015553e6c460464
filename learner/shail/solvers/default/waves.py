"""The regression that the learnt model is made of.

It is ridge regression on a linear term and random Fourier features (Rahimi and Recht 2007). That
is fitted in milliseconds with no gradient steps, and is exact from a few dozen steps where the
dynamics are near linear. Held-out steps choose each output's penalty.
"""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from shail_protocol.episodes import Floats

WAVELENGTHS = 0.7, 1, 1.5
"""As multiples of the usual distance of a standardised state from the mean."""

MOST_FOR_PRODUCTS = 20
PENALTIES = 1e6, 30, 1, 0.03, 1e-3
"""On all but the linear term. The first leaves that alone."""

BLOCK, HELD_OUT_BLOCKS = 25, 5
"""One block of steps in so many is held out."""


class Expansion:
    """A constant, the standardised values, their products if they are few, and waves of them."""

    def __init__(self, values: Floats, waves: int, rng: np.random.Generator) -> None:
        self._mean, self._scale = values.mean(axis=0), values.std(axis=0)
        self._scale[self._scale < 1e-12 * np.abs(self._mean).clip(1e-100)] = np.inf
        size = values.shape[1]
        self.linear = 1 + size
        self._factors = np.triu_indices(size if size <= MOST_FOR_PRODUCTS else 0)
        lengths = np.sqrt(size) * rng.choice(WAVELENGTHS, waves)
        slopes = rng.normal(size=(waves, size)) / lengths[:, None]
        self._waves = np.column_stack([rng.uniform(0, 2 * np.pi, waves), slopes]).astype(np.float32)
        self._width = self.linear + len(self._factors[0]) + waves

    def __call__(self, values: Floats) -> Any:
        found = np.empty((self._width, len(values)), np.float32)
        found[0], standard = 1, found[1 : self.linear]
        standard[:] = ((values - self._mean) / self._scale).T
        products, waves = found[self.linear : -len(self._waves)], found[-len(self._waves) :]
        np.multiply(standard[self._factors[0]], standard[self._factors[1]], out=products)
        np.cos(np.matmul(self._waves, found[: self.linear], out=waves), out=waves)
        return found.T


def regress(features: Any, targets: Floats, linear: int) -> tuple[Any, Floats]:
    """Weights, and their errors on held-out rows.

    The first `linear` features are all but free of the penalty.
    """
    features, centre = features.astype(np.float64), targets.mean(axis=0)
    targets = targets - centre
    block = min(BLOCK, len(targets) // (2 * HELD_OUT_BLOCKS) or 1)
    unseen = np.arange(len(targets)) // block % HELD_OUT_BLOCKS == HELD_OUT_BLOCKS - 1
    seen_system, unseen_system = (
        (features[rows].T @ features[rows], features[rows].T @ targets[rows])
        for rows in (~unseen, unseen)
    )

    def fitted(gram: Floats, moments: Floats, penalty: float) -> Any:
        penalties = np.where(np.arange(len(gram)) < linear, 1e-4, penalty)
        return cho_solve(cho_factor(gram + np.diag(penalties)), moments)

    errors = np.array(
        [
            features[unseen] @ fitted(*seen_system, penalty) - targets[unseen]
            for penalty in PENALTIES
        ]
    )
    best = np.abs(errors).sum(axis=1).argmin(axis=0)
    whole = [seen + rest for seen, rest in zip(seen_system, unseen_system, strict=True)]
    weights = np.zeros((features.shape[1], len(best)))
    for index in np.unique(best):
        weights[:, best == index] = fitted(whole[0], whole[1][:, best == index], PENALTIES[index])
    weights[0] += centre
    return weights.astype(np.float32), errors[best, :, np.arange(len(best))].T

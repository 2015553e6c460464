"""φ: from a simulator's features (n, d) to a policy's inputs, the last of which is always 1."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

if TYPE_CHECKING:
    from shail_protocol.episodes import Floats as Array
else:
    Array = np.ndarray  # msgspec reads this annotation, and knows no parametrised arrays.


class Linear(Struct, frozen=True, tag="linear", tag_field="kind"):
    """The features as they are."""

    def __call__(self, features: Array) -> Array:
        return with_constant(features)


class Poly2(Struct, frozen=True, tag="poly2", tag_field="kind"):
    """With z the standardised features and then 1: every product z[i]·z[j] for i ≤ j."""

    mean: Array
    scale: Array

    def __call__(self, features: Array) -> Array:
        terms = with_constant((features - self.mean) / self.scale)
        return np.hstack([terms[:, [i]] * terms[:, i:] for i in range(terms.shape[1])])


class Rbf(Struct, frozen=True, tag="rbf", tag_field="kind"):
    """The standardised features z, then exp(−γ·|z − centre|²) for each centre."""

    mean: Array
    scale: Array
    centres: Array
    gamma: float

    def __call__(self, features: Array) -> Array:
        z = (features - self.mean) / self.scale
        exponents = z @ (2 * self.gamma * self.centres.T)
        exponents -= self.gamma * np.einsum("nd,nd->n", z, z)[:, None]
        exponents -= self.gamma * np.einsum("cd,cd->c", self.centres, self.centres)
        return np.hstack([z, np.exp(exponents, out=exponents), np.ones((len(z), 1))])


FeatureMap = Linear | Poly2 | Rbf


def with_constant(features: Array) -> Array:
    inputs = np.ones((len(features), features.shape[1] + 1))
    inputs[:, :-1] = features
    return inputs

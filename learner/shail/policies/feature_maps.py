"""φ: from a simulator's features (..., d) to a policy's inputs, the last of which is always 1."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from shail_protocol.episodes import Floats

if TYPE_CHECKING:
    Array = Floats
else:
    Array = np.ndarray  # msgspec reads this annotation, and knows no parametrised arrays.


class Linear(Struct, frozen=True, tag="linear", tag_field="kind"):
    """The features as they are."""

    def __call__(self, features: Array) -> Array:
        return with_constant(features)


class Poly2(Struct, frozen=True, dict=True, tag="poly2", tag_field="kind"):
    """With z the standardised features and then 1: every product z[i]·z[j] for i ≤ j."""

    mean: Array
    scale: Array

    @cached_property
    def factors(self) -> tuple[np.ndarray, ...]:
        """i and j, for each input."""
        return np.triu_indices(len(self.mean) + 1)

    def __call__(self, features: Array) -> Array:
        terms = with_constant((features - self.mean) / self.scale)
        products = terms.take(self.factors[0], axis=-1)
        products *= terms.take(self.factors[1], axis=-1)
        return products


class Rbf(Struct, frozen=True, dict=True, tag="rbf", tag_field="kind"):
    """The standardised features z, then exp(−γ·|z − centre|²) for each centre."""

    mean: Array
    scale: Array
    centres: Array
    gamma: float

    @cached_property
    def exponent(self) -> tuple[Array, Array]:
        """Slopes and offsets, such that the exponents are z @ slopes − γ·|z|² − offsets."""
        slopes = np.ascontiguousarray(2 * self.gamma * self.centres.T)
        return slopes, self.gamma * np.vecdot(self.centres, self.centres)

    def __call__(self, features: Array) -> Array:
        z, (slopes, offsets) = (features - self.mean) / self.scale, self.exponent
        exponents = z @ slopes
        exponents -= offsets
        exponents -= (self.gamma * np.vecdot(z, z))[..., None]
        inputs = np.empty((*z.shape[:-1], z.shape[-1] + len(offsets) + 1))
        inputs[..., : z.shape[-1]], inputs[..., -1] = z, 1
        np.exp(exponents, out=inputs[..., z.shape[-1] : -1])
        return inputs


class Crossed(Struct, frozen=True, tag="crossed", tag_field="kind"):
    """For candidates: each standardised attribute, and then each times each of the state's inputs.

    Alone, the state's inputs would add the same to every candidate's score, and so decide nothing.
    """

    mean: Array
    scale: Array
    attributes: int

    def __call__(self, features: Array) -> Array:
        z, count = (features - self.mean) / self.scale, self.attributes
        products = z[..., count:, None] * z[..., None, :count]
        products = products.reshape(*z.shape[:-1], count * (z.shape[-1] - count))
        return with_constant(np.concatenate([z[..., :count], products], axis=-1))


type FeatureMap = Linear | Poly2 | Rbf | Crossed


def with_constant(features: Array) -> Array:
    inputs = np.empty((*features.shape[:-1], features.shape[-1] + 1))
    inputs[..., :-1], inputs[..., -1] = features, 1
    return inputs

"""The inputs that a policy is trained on, fitted to the demonstrations."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from shail.feature_maps import FeatureMap, Linear, Poly2, Rbf
from shail.policy import Policy
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats
from shail_protocol.errors import LimitError

MOST_NUMBERS = 10**8
"""Pairs times inputs: 800 MB."""
MOST_CENTRES = 2000


@dataclass(frozen=True)
class Basis:
    """Training sees feature_map(features) @ mixing. A policy has the mixing in its weights."""

    environment: Environment
    feature_map: FeatureMap
    mixing: Floats | sparse.csr_array

    def __call__(self, features: Floats) -> Floats:
        return np.ascontiguousarray(self.feature_map(features) @ self.mixing)

    def fold(self, weights: Floats) -> Floats:
        """From weights (..., inputs) in this basis to weights on the bare feature map."""
        folded = weights.reshape(-1, weights.shape[-1]) @ self.mixing.T
        return np.ascontiguousarray(folded).reshape(weights.shape)

    def policy(self, weights: Floats) -> Policy:
        env = self.environment
        return Policy(
            env.features, env.actions, env.first_action, self.feature_map, self.fold(weights)
        )


def standardisation(features: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and scale. Columns of 0s and 1s are left as they are."""
    scaler = StandardScaler().fit(features)
    flags = ((features == 0) | (features == 1)).all(axis=0)
    return np.where(flags, 0.0, scaler.mean_), np.where(flags, 1.0, scaler.scale_)


def fit_basis(
    kind: str, environment: Environment, features: Floats, rng: np.random.Generator
) -> Basis:
    pairs, count = features.shape
    centres = min(pairs, MOST_CENTRES)
    inputs = {"linear": count, "poly2": count * (count + 3) // 2, "rbf": count + centres}[kind] + 1
    if pairs * inputs > MOST_NUMBERS:
        raise LimitError(
            f"{pairs:,} pairs with {inputs:,} {kind} inputs each are over the limit of "
            f"{MOST_NUMBERS:,} numbers. Use fewer pairs, or a smaller --features."
        )
    mean, scale = standardisation(features)
    if kind == "linear":
        blocks = [[sparse.diags_array(1 / scale), None], [-mean[None] / scale, np.ones((1, 1))]]
        return Basis(environment, Linear(), sparse.block_array(blocks, format="csr"))
    if kind == "poly2":
        return Basis(environment, Poly2(mean, scale), sparse.eye_array(inputs, format="csr"))

    z = (features - mean) / scale
    distances = pdist(z[rng.permutation(pairs)[:500]], "sqeuclidean")
    typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    kernel = Nystroem(gamma=1 / typical, n_components=centres, random_state=rng.integers(2**32))
    kernel.fit(z)
    # The linear inputs carry the policy where no centre is near. They are scaled down to the
    # kernel's size, so that one penalty suits both, and both up to the size of a linear basis.
    mixing = np.eye(inputs)
    mixing[:count, :count] *= LINEAR_SHARE
    mixing[count:-1, count:-1] = kernel.normalization_.T * np.sqrt(typical)
    return Basis(environment, Rbf(mean, scale, kernel.components_, 1 / typical), mixing)


LINEAR_SHARE = 0.25

"""The inputs that a policy is trained on, fitted to the demonstrations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from shail.encoding import Encoding
from shail.feature_maps import Poly2, Rbf
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats
from shail_protocol.errors import LimitError

MOST_NUMBERS = 10**8
"""Pairs times inputs: 800 MB."""
MOST_CENTRES = 2500
LINEAR_SHARE = 0.25


@dataclass(frozen=True)
class Basis:
    """Training sees encoding(features) @ mixing. A policy has the mixing in its weights."""

    encoding: Encoding
    mixing: Floats | sparse.csc_array
    spans: Floats | float = 0.0
    """How far each input but the constant can range, where the simulator declares that."""

    def __call__(self, features: Floats) -> Floats:
        return np.ascontiguousarray(self.encoding(features) @ self.mixing)

    def fold(self, weights: Floats) -> Floats:
        """From weights (..., inputs) in this basis to weights on the bare encoding."""
        folded = weights.reshape(-1, weights.shape[-1]) @ self.mixing.T
        return np.ascontiguousarray(folded).reshape(weights.shape)


def standardisation(features: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and scale. Columns of 0s and 1s are left as they are."""
    scaler = StandardScaler().fit(features)
    flags = ((features == 0) | (features == 1)).all(axis=0)
    return np.where(flags, 0.0, scaler.mean_), np.where(flags, 1.0, scaler.scale_)


def fit_basis(
    kind: str, environment: Environment, features: Floats, rng: np.random.Generator
) -> Basis:
    plain = Encoding(environment.features)
    pairs, count = len(features), len(plain.names)
    centres = min(pairs, MOST_CENTRES)
    inputs = {"linear": count, "poly2": count * (count + 3) // 2, "rbf": count + centres}[kind] + 1
    if pairs * inputs > MOST_NUMBERS:
        raise LimitError(
            f"{pairs:,} pairs with {inputs:,} {kind} inputs each are over the limit of "
            f"{MOST_NUMBERS:,} numbers. Use fewer pairs, or a smaller --features."
        )
    features = plain.expand(features)
    mean, scale = standardisation(features)
    if kind == "linear":
        spans = [
            0.0 if f.high is None or f.low is None else f.high - f.low
            for f in environment.features
            for _ in f.categories or [f]
        ]
        blocks: Any = [
            [sparse.diags_array(1 / scale), None],
            [-mean[None] / scale, np.ones((1, 1))],
        ]
        return Basis(plain, sparse.block_array(blocks, format="csc"), np.array(spans) / scale)
    if kind == "poly2":
        return Basis(
            Encoding(plain.features, Poly2(mean, scale)), sparse.eye_array(inputs, format="csc")
        )

    z = (features - mean) / scale
    distances = pdist(z[rng.permutation(pairs)[:500]], "sqeuclidean")
    typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    kernel = Nystroem(gamma=1 / typical, n_components=centres, random_state=rng.integers(2**32))
    kernel.fit(z)
    # The linear inputs carry the policy where no centre is near. They are scaled down, and the
    # kernel's up to the size of a linear basis, so that one range of penalties suits both.
    mixing = np.eye(inputs)
    mixing[:count, :count] *= LINEAR_SHARE
    mixing[count:-1, count:-1] = kernel.normalization_.T * np.sqrt(typical)
    return Basis(
        Encoding(plain.features, Rbf(mean, scale, kernel.components_, 1 / typical)), mixing
    )

"""The inputs that a policy is trained on, fitted to the demonstrations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from shail.common.blocks import blocks_of, by_blocks
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import Poly2, Rbf
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats
from shail_protocol.errors import LimitError, ShailError

MOST_NUMBERS = 10**8
"""Pairs times inputs: 800 MB."""
LARGEST_INPUT = 1e100
"""Beyond this, sums of squares could overflow."""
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
        with np.errstate(over="ignore", invalid="ignore"):
            inputs = by_blocks(self._mixed, features, self.mixing.shape[0])
        if not -LARGEST_INPUT < inputs.min() <= inputs.max() < LARGEST_INPUT:
            raise ShailError(
                f"A feature has reached {np.abs(features).max():.3g}, too far beyond the "
                "demonstrations to compute with. Bound it, or end the episode when it runs away."
            )
        return inputs

    def _mixed(self, features: Floats) -> Floats:
        return np.asarray(self.encoding(features) @ self.mixing)

    def fold(self, weights: Floats) -> Floats:
        """From weights (..., inputs) in this basis to weights on the bare encoding."""
        folded = weights.reshape(-1, weights.shape[-1]) @ self.mixing.T
        return np.ascontiguousarray(folded).reshape(weights.shape)


def standardisation(features: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and scale. Columns of 0s and 1s are left as they are."""
    scaler, flags = StandardScaler(), np.ones(features.shape[1], bool)
    for block in blocks_of(features, features.shape[1]):
        scaler.partial_fit(block)
        flags &= ((block == 0) | (block == 1)).all(axis=0)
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
    columns = plain.expand(features)
    mean, scale = standardisation(columns)
    if kind == "linear":
        return _linear_basis(plain, mean, scale)
    if kind == "poly2":
        unmixed = sparse.eye_array(inputs, format="csc")
        return Basis(Encoding(plain.features, Poly2(mean, scale)), unmixed)
    return _rbf_basis(plain, mean, scale, columns[rng.permutation(pairs)[:centres]])


def _linear_basis(plain: Encoding, mean: Floats, scale: Floats) -> Basis:
    """The standardisation is all in the mixing, so that a policy acts on the bare features."""
    spans = np.array(
        [0 if f.high is None or f.low is None else f.high - f.low for f in plain.features]
    )
    blocks: Any = [[sparse.diags_array(1 / scale), None], [-mean[None] / scale, np.ones((1, 1))]]
    return Basis(plain, sparse.block_array(blocks, format="csc"), spans[plain.sources] / scale)


def _rbf_basis(plain: Encoding, mean: Floats, scale: Floats, states: Floats) -> Basis:
    """Nystroem's features: kernels on the states, times their own kernel matrix to the power −½."""
    centres, count = (states - mean) / scale, len(mean)
    distances = pdist(centres[:500], "sqeuclidean")
    typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    # scikit-learn's Nystroem gives the same by an SVD, in three times as long.
    values, axes = np.linalg.eigh(rbf_kernel(centres, gamma=1 / typical))
    half = axes * np.abs(values).clip(1e-12) ** -0.25
    # The linear inputs carry the policy where no centre is near. They are scaled down, and the
    # kernel's up to the size of a linear basis, so that one range of penalties suits both.
    mixing = block_diag(LINEAR_SHARE * np.eye(count), half @ half.T * np.sqrt(typical), np.eye(1))
    return Basis(Encoding(plain.features, Rbf(mean, scale, centres, 1 / typical)), mixing)

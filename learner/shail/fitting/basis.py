"""The inputs that a linear policy is trained on, fitted to the demonstrations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

from shail.common.blocks import blocks_of, by_blocks
from shail.policies.feature_maps import Crossed, FeatureMap, Linear, Poly2, Rbf
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import LimitError, ShailError

MOST_NUMBERS = 10**8
"""Pairs times inputs: 800 MB."""

MOST_INPUTS, MOST_WEIGHTS = 25_000, 2 * 10**6
"""However few the pairs, a fit keeps dozens of copies of the weights, and a search has to hold the
inputs of hundreds of states."""

LARGEST_INPUT = 1e100
"""Beyond this, sums of squares could overflow."""

MOST_CENTRES = 2500
LINEAR_SHARE = 0.25
CROSSED_SHARE = 0.1
"""Products with the state are scaled down by this, so that a penalty tries the attributes first."""


@dataclass(frozen=True)
class Basis:
    """Training sees feature_map(inputs) @ mixing. A policy has the mixing in its weights."""

    feature_map: FeatureMap
    mixing: Floats | sparse.csc_array

    def __call__(self, inputs: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            mixed = by_blocks(self._mixed, inputs, self.mixing.shape[0])
        require_tame(mixed, inputs)
        return mixed

    @property
    def is_plain(self) -> bool:
        return isinstance(self.feature_map, Linear)

    @property
    def is_invertible(self) -> bool:
        return self.is_plain and bool(self.mixing.diagonal().all())

    def without(self, inputs: Integers) -> Basis:
        """A plain basis in which these inputs are always 0, so that no weight can use them."""
        kept = np.ones(self.mixing.shape[1])
        kept[inputs] = 0
        return Basis(self.feature_map, sparse.csc_array(self.mixing @ sparse.diags_array(kept)))

    def _mixed(self, inputs: Floats) -> Floats:
        return np.asarray(self.feature_map(inputs) @ self.mixing)

    def fold(self, weights: Floats) -> Floats:
        """From weights (..., inputs) in this basis to weights on the bare feature map."""
        folded = weights.reshape(-1, weights.shape[-1]) @ self.mixing.T
        return np.ascontiguousarray(folded).reshape(weights.shape)


def require_tame(values: Floats, inputs: Floats) -> None:
    """Refuse values, made of these inputs, that are too large to compute with."""
    if (
        not -LARGEST_INPUT
        < float(values.min(initial=0))
        <= float(values.max(initial=0))
        < LARGEST_INPUT
    ):
        raise ShailError(
            f"A feature has reached {np.abs(inputs).max():.3g}, too far beyond the "
            "demonstrations to compute with. Bound it, or end the episode when it runs away."
        )


def standardisation(inputs: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and scale. Columns of 0s and 1s are left as they are."""
    scaler, flags = StandardScaler(), np.ones(inputs.shape[1], bool)
    for block in blocks_of(inputs, inputs.shape[1]):
        scaler.partial_fit(block)
        flags &= ((block == 0) | (block == 1)).all(axis=0)
    return np.where(flags, 0.0, scaler.mean_), np.where(flags, 1.0, scaler.scale_)


def require_room(kind: str, pairs: int, columns: int, outputs: int, attributes: int = 0) -> None:
    """Refuse a basis that would not fit in memory, before anything is allocated for it."""
    added = {"linear": 0, "poly2": columns * (columns + 1) // 2, "rbf": min(pairs, MOST_CENTRES)}
    added["linear"] = max(attributes - 1, 0) * (columns - attributes)
    inputs = columns + added[kind] + 1
    for found, most, what in (
        (inputs, MOST_INPUTS, "inputs"),
        (inputs * outputs, MOST_WEIGHTS, "weights"),
        (pairs * max(inputs, outputs), MOST_NUMBERS, "numbers"),
    ):
        if found > most:
            raise LimitError(
                f"{pairs:,} pairs, with {inputs:,} {kind} inputs and {outputs:,} outputs each, are "
                f"over the limit of {most:,} {what}. Use fewer pairs, features or actions, or a "
                "smaller --features or --history."
            )


def fit_basis(
    kind: str,
    inputs: Floats,
    rng: np.random.Generator,
    centres: int = MOST_CENTRES,
    attributes: int = 0,
) -> Basis:
    """The first inputs may be the `attributes` of a candidate."""
    mean, scale = standardisation(inputs)
    if kind == "linear" and attributes:
        shares = np.full(attributes * (len(mean) - attributes + 1) + 1, CROSSED_SHARE)
        shares[:attributes] = shares[-1] = 1
        return Basis(Crossed(mean, scale, attributes), sparse.diags_array(shares, format="csc"))
    if kind == "linear":
        return _linear_basis(mean, scale)
    if kind == "poly2":
        size = (len(mean) + 1) * (len(mean) + 2) // 2
        return Basis(Poly2(mean, scale), sparse.eye_array(size, format="csc"))
    return _rbf_basis(mean, scale, inputs[rng.permutation(len(inputs))[:centres]])


def _linear_basis(mean: Floats, scale: Floats) -> Basis:
    """The standardisation is all in the mixing, so that a policy acts on the bare features."""
    blocks: Any = [[sparse.diags_array(1 / scale), None], [-mean[None] / scale, np.ones((1, 1))]]
    return Basis(Linear(), sparse.block_array(blocks, format="csc"))


def _rbf_basis(mean: Floats, scale: Floats, states: Floats) -> Basis:
    centres = (states - mean) / scale
    distances = pdist(centres[:500], "sqeuclidean")
    typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    kernels = Nystroem(gamma=1 / typical, n_components=len(centres), random_state=0).fit(centres)
    # The linear inputs carry the policy where no centre is near. They are scaled down, and the
    # kernel's up to the size of a linear basis, so that one range of penalties suits both.
    blocks = LINEAR_SHARE * np.eye(len(mean)), kernels.normalization_.T * np.sqrt(typical)
    return Basis(Rbf(mean, scale, kernels.components_, 1 / typical), block_diag(*blocks, np.eye(1)))

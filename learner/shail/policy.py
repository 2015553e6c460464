"""A trained policy: π(a|s) ∝ exp(weights[a] · φ(s)). It needs NumPy, and no simulator."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from shail.feature_maps import Array, FeatureMap
from shail.storage import PathLike, read_json
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import ShailError, listing

_NUMBERS_AT_ONCE = 2**21
"""A wide feature map is applied to this many inputs at a time, which bounds its memory."""


class Policy(Struct, frozen=True, eq=False):
    features: tuple[Feature, ...]
    actions: tuple[str, ...]
    first_action: int
    feature_map: FeatureMap
    weights: Array  # (actions, inputs)

    def __post_init__(self) -> None:
        inputs = self.feature_map(np.zeros((1, len(self.features))))
        if self.weights.shape != (len(self.actions), inputs.shape[1]):
            raise ValueError(f"weights of shape {self.weights.shape} do not fit the features")
        if not (np.isfinite(self.weights).all() and np.isfinite(inputs).all()):
            raise ValueError("a number is not finite")

    @property
    def classes_(self) -> Integers:
        """The action that each column of `predict_proba` stands for."""
        return np.arange(len(self.actions)) + self.first_action

    def predict(self, features: ArrayLike) -> Any:
        """The likeliest action, as the environment numbers it: (n, d) -> (n,), or (d,) -> int."""
        actions = self.logits(features).argmax(axis=-1) + self.first_action
        return actions if actions.ndim else int(actions)

    def predict_proba(self, features: ArrayLike) -> Floats:
        """Each action's probability: (n, d) -> (n, actions), or (d,) -> (actions,)."""
        logits = self.logits(features)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def logits(self, features: ArrayLike) -> Floats:
        array = self._checked(features)
        if array.ndim == 1:
            return np.asarray(self.weights @ self.feature_map(array[None])[0])
        parts = np.array_split(array, 1 + len(array) * self.weights.shape[1] // _NUMBERS_AT_ONCE)
        return np.concatenate([self.feature_map(part) @ self.weights.T for part in parts])

    def _checked(self, features: ArrayLike) -> Floats:
        try:
            array = np.asarray(features, np.float64)
        except (TypeError, ValueError) as error:
            raise ShailError(f"The features are not an array of numbers: {error}.") from None
        if array.ndim not in (1, 2) or array.shape[-1] != len(self.features):
            names = listing(feature.name for feature in self.features)
            raise ShailError(
                f"The features have shape {array.shape}. "
                f"Give {len(self.features)} numbers for each state: {names}."
            )
        if not np.isfinite(array).all():
            raise ShailError("The features hold NaN or an infinity. Give finite numbers.")
        return array


def load_policy(path: PathLike) -> Policy:
    """The policy of a run folder, or of a `policy.json` taken out of one."""
    path = Path(path)
    return read_json(path / "policy.json" if path.is_dir() else path, Policy)

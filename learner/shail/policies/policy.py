"""A trained policy: π(a|s) ∝ exp(weights[a] · φ(s)). It needs NumPy, and no simulator."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from shail.common.blocks import by_blocks
from shail.common.storage import PathLike, read_json
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import Array, FeatureMap
from shail_protocol.acting import sample_actions
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import ShailError

type Features = ArrayLike | Mapping[str, Any]


class Policy(Struct, frozen=True, eq=False, dict=True):
    """Its methods take the features of n states, (n, d), or of one, (d,).

    A category may be given by name, and the features as a mapping or a data frame, by theirs.
    `legal` says which actions are allowed, (n, actions) or (actions,). By default all are.
    """

    features: tuple[Feature, ...]
    actions: tuple[str, ...]
    first_action: int
    feature_map: FeatureMap
    weights: Array  # (actions, inputs)
    sample: bool = False
    """Whether it was trained to draw its actions, rather than take the likeliest."""
    repeat: int = 1
    """The steps for which it was trained to hold each action."""

    def __post_init__(self) -> None:
        with np.errstate(all="ignore"):
            inputs = self.feature_map(np.zeros((1, len(self.encoding.sources))))
        if self.weights.shape != (len(self.actions), inputs.shape[1]):
            raise ValueError(f"weights of shape {self.weights.shape} do not fit the features")
        if not (np.isfinite(self.weights).all() and np.isfinite(inputs).all() and self.repeat > 0):
            raise ValueError("a number is out of range")

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.features, self.feature_map)

    @property
    def classes_(self) -> Integers:
        """The action that each column of `predict_proba` stands for."""
        return np.arange(len(self.actions)) + self.first_action

    def act(
        self,
        features: Features,
        legal: ArrayLike | None = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The action as the policy was trained to take it: drawn, or else as in `predict`."""
        if not self.sample:
            return self.predict(features, legal)
        logits = self.logits(features, legal)
        rows = np.atleast_2d(logits)
        actions = sample_actions(rows, np.random.default_rng(rng).random(len(rows)))
        return actions + self.first_action if logits.ndim == 2 else int(self.classes_[actions[0]])

    def predict(self, features: Features, legal: ArrayLike | None = None) -> Any:
        """The likeliest action, as the environment numbers it: an array (n,), or an int."""
        actions = self.logits(features, legal).argmax(axis=-1)
        return actions + self.first_action if actions.ndim else int(actions) + self.first_action

    def predict_proba(self, features: Features, legal: ArrayLike | None = None) -> Floats:
        """Each action's probability: (n, actions), or (actions,)."""
        logits = self.logits(features, legal)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=-1, keepdims=True))

    def logits(self, features: Features, legal: ArrayLike | None = None) -> Floats:
        encoding, weights = self.encoding, self.weights
        array = encoding.numbers(features)
        if array.ndim == 1:
            logits = weights.dot(encoding(array))
        else:
            logits = by_blocks(lambda rows: encoding(rows) @ weights.T, array, weights.shape[1])
        if legal is None:
            return np.asarray(logits)
        allowed = np.asarray(legal, bool)
        if allowed.shape not in (logits.shape, logits.shape[-1:]):
            raise ShailError(f"legal has shape {allowed.shape}. Give {logits.shape}.")
        if not (np.count_nonzero(allowed) if allowed.ndim == 1 else allowed.any(axis=1).all()):
            raise ShailError("A state has no legal action. Allow at least one in each.")
        return np.where(allowed, logits, -np.inf)


def load_policy(path: PathLike) -> Policy:
    """The policy of a run folder, or of a `policy.json` taken out of one."""
    path = Path(path)
    return read_json(path / "policy.json" if path.is_dir() else path, Policy)

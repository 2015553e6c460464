"""Whether an ONNX model acts as its policy does."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from shail.common.blocks import blocks_of
from shail.data.demonstrations import Demonstrations, episode_starts
from shail.policies.feature_maps import Poly2, Rbf
from shail.policies.policy import Policy
from shail_protocol.acting import choose
from shail_protocol.episodes import Flags, Floats
from shail_protocol.extras import needing

with needing("onnx", "Exporting a policy"):
    from onnx import ModelProto
    from onnx.reference import ReferenceEvaluator

MOST_STATES, MADE_UP_STATES = 20_000, 2000
CHANCE_TOLERANCE = 0.01
NUMBER_TOLERANCE = 1e-3
"""As a share of the number's standard deviation over the states."""
_TIE = 1e-9


@dataclass(frozen=True)
class Check:
    """States as a model takes them, and what the policy makes of them."""

    policy: Policy
    feeds: dict[str, NDArray[Any]]
    outputs: Floats

    @classmethod
    def on(cls, policy: Policy, pairs: Demonstrations, legal: bool) -> Self:
        space, starts = policy.action_space, episode_starts(pairs.episodes)
        rows = np.arange(0, len(pairs), -(-len(pairs) // MOST_STATES))
        feeds: dict[str, NDArray[Any]] = {"features": pairs.features[rows]}
        if legal:
            everything = np.ones((len(rows), space.logits), bool)
            feeds["legal"] = everything if pairs.legal is None else pairs.legal[rows]
        if policy.history > 1:
            earlier = rows[:, None] - np.arange(1, policy.history)
            firsts = np.flatnonzero(starts)[starts.cumsum()[rows] - 1]
            steps = np.column_stack([pairs.features, pairs.actions])[earlier.clip(0)]
            feeds["history"] = np.where((earlier >= firsts[:, None])[..., None], steps, np.nan)
        inputs = policy.inputs(pairs.features, pairs.codes(space), starts)[rows]
        return cls(policy, feeds, policy.outputs(inputs, feeds.get("legal")))

    def __len__(self) -> int:
        return len(self.outputs)

    def disagreements(self, model: ModelProto, dtype: str) -> int:
        """In how many of the states the model acts otherwise, given them as this dtype."""
        evaluator, actions, chances = ReferenceEvaluator(model), [], []
        width = max(self.policy.model.weights.shape[1], 64)
        with np.errstate(all="ignore"):
            for blocks in zip(*(blocks_of(a, width) for a in self.feeds.values()), strict=True):
                feeds = {
                    name: block.astype(bool if name == "legal" else dtype)
                    for name, block in zip(self.feeds, blocks, strict=True)
                }
                found = dict(zip(evaluator.output_names, evaluator.run(None, feeds), strict=True))
                actions.append(found["action"].reshape(len(blocks[0]), -1))
                chances.append(found.get("probabilities", np.zeros((len(blocks[0]), 0))))
        values = np.concatenate(actions)
        agrees = self._choices_agree(values, np.concatenate(chances)) & self._numbers_agree(values)
        return int((~agrees).sum())

    def _choices_agree(self, values: NDArray[Any], chances: Floats) -> Flags:
        """Either of two choices that tie is right."""
        space, agrees = self.policy.action_space, np.ones(len(self), bool)
        for at, span in space.choices.items():
            logits = self.outputs[:, span]
            taken = values[:, [at]] == space.parts[at].values.astype(values.dtype)
            agrees &= (taken & (logits >= logits.max(axis=1, keepdims=True) - _TIE)).any(axis=1)
            gaps = np.abs(chances[:, span] - softmax(logits, axis=1))
            agrees &= gaps.max(axis=1) <= CHANCE_TOLERANCE
        return agrees

    def _numbers_agree(self, values: NDArray[Any]) -> Flags:
        space = self.policy.action_space
        wanted = space.columns(choose(space, self.outputs))[:, space.numbers]
        varies = wanted.max(axis=0) > wanted.min(axis=0)
        scales = np.where(varies, wanted.std(axis=0), NUMBER_TOLERANCE * np.abs(wanted[0]))
        allowed = np.where(space.is_whole[space.numbers], 0, NUMBER_TOLERANCE * scales)
        return np.asarray((np.abs(values[:, space.numbers] - wanted) <= allowed).all(axis=1))


def made_up_pairs(policy: Policy) -> Demonstrations:
    """For a policy without its run: states drawn from what it knows of its features' ranges."""
    rng, encoding, space = np.random.default_rng(0), policy.encoding, policy.action_space
    low, high = _ranges(policy)
    states = rng.uniform(low, high, (MADE_UP_STATES, len(policy.features)))
    for at, feature in enumerate(policy.features):
        if feature.kind != "REAL":
            states[:, at] = rng.choice(list(feature.codes.values()) or [0, 1], len(states))
    codes = choose(space, policy.outputs(policy.memory.first(encoding.expand(states))))
    return Demonstrations(states, space.values(codes))


def _ranges(policy: Policy) -> Floats:
    """A policy of format version 1 may have only its scaling to tell of them."""
    if policy.ranges is not None:
        return policy.ranges
    feature_map = getattr(policy.model, "feature_map", None)
    if not isinstance(feature_map, Poly2 | Rbf):
        return np.outer([-1, 1], np.ones(len(policy.features)))
    columns = np.unique(policy.encoding.sources, return_index=True)[1]
    return np.asarray(feature_map.mean[columns] + np.outer([-2, 2], feature_map.scale[columns]))

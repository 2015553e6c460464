"""Whether an ONNX model acts as its policy does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from shail.common.blocks import blocks_of
from shail.data.demonstrations import Demonstrations, episode_starts
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import Crossed, Poly2, Rbf
from shail.policies.policy import Policy
from shail.policies.rules import MOST_VALUES
from shail_protocol.environment import Feature
from shail_protocol.episodes import Actions, Flags, Floats, Integers
from shail_protocol.errors import ShailError
from shail_protocol.extras import needing

with needing("onnx", "Exporting a policy"):
    from onnx import ModelProto
    from onnx.reference import ReferenceEvaluator

MOST_STATES, MADE_UP_STATES, MADE_UP_CANDIDATES = 20_000, 2000, 5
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
    codes: Actions

    @classmethod
    def on(cls, policy: Policy, pairs: Demonstrations, legal: bool) -> Self:
        space, starts = policy.action_space, episode_starts(pairs.episodes)
        rows = np.arange(0, len(pairs), -(-len(pairs) // MOST_STATES))
        inputs = policy.inputs(pairs.features, pairs.codes(space), starts)
        rows = _decidable(policy, inputs, pairs, rows)
        some = pairs[rows]
        feeds: dict[str, NDArray[Any]] = {"features": some.features} if policy.features else {}
        if some.candidates is not None:
            feeds["candidates"] = some.candidates
        if legal:
            everything = np.ones((len(rows), space.logits), bool)
            feeds["legal"] = everything if some.legal is None else some.legal
        if policy.history > 1:
            earlier = rows[:, None] - np.arange(1, policy.history)
            firsts = np.flatnonzero(starts)[starts.cumsum()[rows] - 1]
            steps = np.column_stack([pairs.features, pairs.actions])[earlier.clip(0)]
            feeds["history"] = np.where((earlier >= firsts[:, None])[..., None], steps, np.nan)
        outputs = policy.outputs(inputs[rows], feeds.get("legal"), some.features, some.candidates)
        codes = policy.actions_for(outputs, some.features, None)
        return cls(policy, feeds, outputs, space.columns(codes))

    def __len__(self) -> int:
        return len(self.outputs)

    def disagreements(self, model: ModelProto, dtype: str) -> int:
        """In how many of the states the model acts otherwise, given them as this dtype."""
        evaluator, actions, chances = ReferenceEvaluator(model), [], []
        policy = self.policy
        tried = MOST_VALUES if policy.never and len(policy.action_space.numbers) else 0
        width = max(policy.model.width, tried) * (self.outputs.shape[1] if policy.candidates else 1)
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
            logits = self.outputs[:, span]  # A list of candidates is shorter than its span.
            known = space.parts[at].values[: logits.shape[1]]
            taken = values[:, [at]] == known.astype(values.dtype)
            agrees &= (taken & (logits >= logits.max(axis=1, keepdims=True) - _TIE)).any(axis=1)
            gaps = np.abs(chances[:, span] - softmax(logits, axis=1))
            agrees &= gaps.max(axis=1) <= CHANCE_TOLERANCE
        return agrees

    def _numbers_agree(self, values: NDArray[Any]) -> Flags:
        space = self.policy.action_space
        wanted = self.codes[:, space.numbers]
        varies = wanted.max(axis=0) > wanted.min(axis=0)
        scales = np.where(varies, wanted.std(axis=0), NUMBER_TOLERANCE * np.abs(wanted[0]))
        allowed = np.where(space.is_whole[space.numbers], 0, NUMBER_TOLERANCE * scales)
        return np.asarray((np.abs(values[:, space.numbers] - wanted) <= allowed).all(axis=1))


def _decidable(policy: Policy, inputs: Floats, pairs: Demonstrations, rows: Integers) -> Integers:
    """Those of the rows in which the rules leave an action. A made-up state may have none."""
    if not policy.never:
        return rows
    try:
        some = pairs[rows]
        policy.decide(inputs[rows], some.features, some.legal, some.candidates)
    except ShailError:
        if len(rows) == 1:
            return rows[:0]
        return np.concat([_decidable(policy, inputs, pairs, h) for h in np.array_split(rows, 2)])
    return rows


def made_up_pairs(policy: Policy) -> Demonstrations:
    """For a policy without its run: states drawn from what it knows of its features' ranges."""
    rng, space = np.random.default_rng(0), policy.action_space
    ranges = _scaling(policy, policy.encoding) if policy.ranges is None else policy.ranges
    states = _drawn(rng, policy.features, ranges, (MADE_UP_STATES,))
    if policy.candidates:
        shape, ranges = (
            (len(states), MADE_UP_CANDIDATES),
            _scaling(policy, policy.attribute_encoding),
        )
        lists, firsts = _drawn(rng, policy.candidates, ranges, shape), np.zeros(len(states))
        return Demonstrations(states, firsts, legal=np.ones(shape, bool), candidates=lists)
    inputs = policy.memory.first(policy.encoding.expand(states))
    return Demonstrations(states, space.values(replace(policy, never=()).decide(inputs, states)))


def _drawn(
    rng: np.random.Generator, features: Sequence[Feature], ranges: Floats, shape: tuple[int, ...]
) -> Floats:
    values = rng.uniform(ranges[0], ranges[1], (*shape, len(features)))
    for at, feature in enumerate(features):
        if feature.kind != "REAL":
            values[..., at] = rng.choice(list(feature.codes.values()) or [0, 1], shape)
    return values


def _scaling(policy: Policy, encoding: Encoding) -> Floats:
    """The ranges of the model's first inputs, as far as its scaling tells of them."""
    feature_map = getattr(policy.model, "feature_map", None)
    if not isinstance(feature_map, Poly2 | Rbf | Crossed):
        return np.outer([-1, 1], np.ones(len(encoding.features)))
    columns = np.unique(encoding.sources, return_index=True)[1]
    return np.asarray(feature_map.mean[columns] + np.outer([-2, 2], feature_map.scale[columns]))

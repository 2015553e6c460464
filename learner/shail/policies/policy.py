"""A trained policy. It needs NumPy, and no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.blocks import by_blocks
from shail.policies.candidates import read_lists, scorer_inputs
from shail.policies.distributions import Categorical, random_noise
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import FeatureMap
from shail.policies.gates import Gate, gated_legal, gated_space, plain_codes
from shail.policies.history import History
from shail.policies.models import LinearModel, Model
from shail.policies.rules import Rules
from shail_protocol.acting import choose
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.episodes import Actions, Flags, Floats
from shail_protocol.errors import ShailError

type Features = ArrayLike | Mapping[str, Any]

MOST_HISTORY = 100


@dataclass(frozen=True, eq=False)
class Policy:
    """Its methods take the features of n states, (n, d), or of one, (d,).

    A category may be given by name, and the features as a mapping or a data frame, by theirs.
    `legal` says which choices are allowed, (n, choices) or (choices,).

    A policy over candidates takes `candidates`: a list of them, or such a list for each state.
    Its action is an index into the list.

    With a history, each call of `predict` or `act` is the next decision of n episodes.
    """

    features: tuple[Feature, ...]
    action_space: ActionSpace
    model: Model
    sample: bool = False
    """Whether it was trained to draw its actions, rather than take the likeliest."""
    repeat: int = 1
    """The steps for which it was trained to hold each action."""
    history: int = 1
    """How many states it sees, the present one included."""
    masked: bool = False
    """Whether it was trained with legal actions, and so must be given them."""
    spreads: Floats = field(default_factory=lambda: np.zeros(0))
    """The standard deviation with which each number is drawn."""
    ranges: Floats | None = None
    """The least and the greatest value of each feature in the demonstrations: (2, d)."""
    never: tuple[str, ...] = ()
    """The hard rules."""
    gates: tuple[Gate, ...] = ()
    candidates: tuple[Feature, ...] = ()
    """The attributes of a candidate, if the action is one of a list."""
    _last: list[tuple[Floats, Actions]] = field(default_factory=list, init=False, repr=False)
    """The inputs and the actions of the last decision, if there was one."""

    def __post_init__(self) -> None:
        if not (self.repeat > 0 and 0 < self.history <= MOST_HISTORY):
            raise ValueError("repeat or history is out of range")
        space, inputs = self.action_space, self.memory.size(len(self.encoding.sources))
        if not all(g.part in space.numbers and np.isfinite(g.value) for g in self.gates):
            raise ValueError("a gate does not fit the actions")
        with np.errstate(all="ignore"):
            outputs = self.model(np.zeros((1, len(self.attribute_encoding.sources) + inputs)))
        width = 1 if self.candidates else self.output_space.width
        if outputs.shape != (1, width) or self.spreads.shape != space.numbers.shape:
            raise ValueError("the model does not fit the actions")
        if not (np.isfinite(outputs).all() and np.isfinite(self.spreads).all()):
            raise ValueError("a number is out of range")

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.never, self.features, self.action_space, self.candidates)

    @cached_property
    def output_space(self) -> ActionSpace:
        """How the model's outputs are laid out, unless it scores candidates."""
        return gated_space(self.action_space, self.gates)

    @cached_property
    def attribute_encoding(self) -> Encoding:
        return Encoding(self.candidates)

    @property
    def input_names(self) -> list[str]:
        """Of what the model sees."""
        return self.attribute_encoding.names + self.memory.names(self.encoding.names)

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.features)

    @cached_property
    def memory(self) -> History:
        return History(self.action_space, self.history)

    def predict(
        self, features: Features = (), legal: ArrayLike | None = None, *, candidates: Any = None
    ) -> Any:
        """The likeliest action, as the simulator takes it. For n states, each array has n rows."""
        return self._act(features, legal, candidates, None)

    def act(
        self,
        features: Features = (),
        legal: ArrayLike | None = None,
        rng: np.random.Generator | None = None,
        *,
        candidates: Any = None,
    ) -> Any:
        """The action as the policy was trained to take it: drawn, or else as in `predict`."""
        rng = np.random.default_rng(rng) if self.sample else None
        return self._act(features, legal, candidates, rng)

    def reset(self) -> None:
        """Start an episode: forget the states and actions so far."""
        self._last.clear()

    def predict_proba(
        self, features: Features = (), legal: ArrayLike | None = None, *, candidates: Any = None
    ) -> Floats:
        """Each choice's probability: (n, choices), or (choices,). It adds nothing to a history."""
        if not self.action_space.choices:
            raise ShailError("This policy's actions are numbers, with no choices. Call predict.")
        outputs = self.logits(features, legal, candidates=candidates)
        parts = [slice(None)] if self.candidates else self.action_space.choices.values()
        return np.concat([Categorical(part).mean(outputs) for part in parts], axis=-1)

    def logits(
        self, features: Features = (), legal: ArrayLike | None = None, *, candidates: Any = None
    ) -> Floats:
        features, legal, candidates = self._read(features, legal, candidates)
        return self.outputs(self._next_inputs(features), legal, features, candidates)

    def inputs(self, features: Floats, actions: Actions, starts: Flags) -> Floats:
        """What the model sees of consecutive states, given the codes of the actions in them."""
        return self.memory.of_episodes(self.encoding.expand(features), actions, starts)

    def outputs(
        self,
        inputs: Floats,
        legal: Any = None,
        features: Floats | None = None,
        candidates: Floats | None = None,
    ) -> Floats:
        """With −∞ for an illegal choice, and with the `features` for a forbidden one too.

        `candidates` is padded, as `legal` shows. There is then an output for each.
        """
        if legal is not None and candidates is None:
            legal = self._checked(legal, (*inputs.shape[:-1], self.action_space.logits))
        if self.never and features is not None:
            legal = self.allowed(features, legal, candidates)
        rows = inputs if candidates is None else self.rows(inputs, legal, candidates)
        model = self.model
        outputs = model(rows) if rows.ndim == 1 else by_blocks(model, rows, model.width)
        return self.restricted(outputs, legal)

    def decide(
        self,
        inputs: Floats,
        features: Floats,
        legal: Any = None,
        candidates: Floats | None = None,
        noise: Floats | None = None,
    ) -> Actions:
        """The codes of the actions. `noise` is for the `output_space`."""
        return self.actions_for(self.outputs(inputs, legal, features, candidates), features, noise)

    def allowed(self, features: Floats, legal: Any, candidates: Floats | None = None) -> Any:
        """`legal` without the choices that the rules forbid."""
        if features.ndim == 2:
            return self.rules.allowed(features, legal, candidates)
        allowed = self.rules.allowed(features[None], legal, _with_axis(candidates))
        return None if allowed is None else allowed.reshape(-1)

    def rows(self, inputs: Floats, legal: Flags, candidates: Floats) -> Floats:
        """What the model sees of each legal candidate."""
        attributes = self.attribute_encoding.expand(candidates[legal].astype(np.float64))
        return scorer_inputs(attributes, np.atleast_2d(inputs), np.atleast_2d(legal))

    def restricted(self, outputs: Floats, legal: Any) -> Floats:
        """From the model's own outputs, which it may change."""
        if self.candidates:
            scores = np.full(legal.shape, -np.inf)
            scores[legal] = outputs[:, 0]
            return scores
        if legal is not None:
            logits = outputs[..., : self.output_space.logits]
            np.copyto(logits, -np.inf, where=~gated_legal(legal, self.gates))
        return outputs

    def actions_for(self, outputs: Floats, features: Floats, noise: Floats | None) -> Actions:
        """From outputs that are `restricted`."""
        chosen = choose(self.output_space, outputs, None, noise, self.spreads)
        codes = plain_codes(np.asarray(chosen), self.gates)
        if self.gates:
            codes = self.action_space.nearest(codes)
        if self.never and codes.ndim == features.ndim:
            return self.rules.nearest(*np.atleast_2d(features, codes)).reshape(codes.shape)
        return codes

    def _act(self, features: Any, legal: Any, candidates: Any, rng: Any) -> Any:
        if self.masked and legal is None:
            raise ShailError(
                "This policy was trained with legal actions, and could take an illegal one. "
                "Pass legal=, with a flag for each action."
            )
        features, legal, candidates = self._read(features, legal, candidates)
        inputs = self._next_inputs(features)
        noise = None if rng is None else random_noise(self.output_space, rng, inputs.shape[:-1])
        actions = self.decide(inputs, features, legal, candidates, noise)
        if self.history > 1:
            self._last[:] = [(inputs, actions)]
        if self.candidates:
            return actions if actions.ndim else actions.item()
        return self.action_space.native(actions)

    def _read(self, features: Any, legal: Any, candidates: Any) -> tuple[Floats, Any, Any]:
        """As checked arrays."""
        if not self.candidates:
            if candidates is not None:
                raise ShailError("This policy's actions are fixed. Leave out candidates=.")
            return self.encoding.numbers(features), legal, None
        lists, is_single = read_lists(candidates, legal, self.candidates)
        states = (
            self.encoding.numbers(features) if self.features else np.zeros((len(lists.legal), 0))
        )
        if len(states := np.atleast_2d(states)) != len(lists.legal):
            raise ShailError(
                f"There are {len(lists.legal)} lists of candidates for {len(states)} states. "
                "Give one list for each state."
            )
        rows = 0 if is_single else slice(None)
        return states[rows], lists.legal[rows], lists.padded()[rows]

    def _next_inputs(self, features: Floats) -> Floats:
        states = self.encoding.expand(features)
        if not self._last:
            return self.memory.first(states)
        inputs, actions = self._last[0]
        if inputs.shape[:-1] != states.shape[:-1]:
            raise ShailError(
                f"This policy remembers its last states, and now got features of shape "
                f"{states.shape}. Give the same episodes each time, or call reset() first."
            )
        return self.memory.next(inputs, actions, states)

    def _checked(self, legal: ArrayLike, shape: tuple[int, ...]) -> Flags:
        allowed = np.asarray(legal, bool)
        if allowed.shape not in (shape, shape[-1:]):
            raise ShailError(f"legal has shape {allowed.shape}. Give {shape}.")
        if not self.action_space.has_choice(allowed):
            raise ShailError("A state has no legal action. Allow at least one in each.")
        return allowed

    # Of a policy over a single choice.

    @property
    def actions(self) -> tuple[str, ...]:
        return self._choice.choices

    @property
    def first_action(self) -> int:
        return self._choice.first

    @property
    def classes_(self) -> NDArray[Any]:
        """The action that each column of `predict_proba` stands for."""
        return self._choice.values

    @property
    def _choice(self) -> ActionPart:
        if self.candidates or not self.action_space.is_single_choice:
            raise _Lacking("This policy's action is no single choice. See its action_space.")
        return self.action_space.parts[0]

    # Of a linear policy.

    @property
    def weights(self) -> Floats:
        return self._linear.weights

    @property
    def feature_map(self) -> FeatureMap:
        return self._linear.feature_map

    @property
    def _linear(self) -> LinearModel:
        if not isinstance(self.model, LinearModel):
            raise _Lacking(
                f"This policy is a {self.model.kind}. For weights, train with --policy linear."
            )
        return self.model


def _with_axis(array: Floats | None) -> Floats | None:
    return None if array is None else array[None]


class _Lacking(ShailError, AttributeError):
    """An attribute that only another kind of policy has."""

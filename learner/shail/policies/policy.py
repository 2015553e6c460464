"""A trained policy. It needs NumPy, and no simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.blocks import by_blocks
from shail.policies.distributions import Categorical, random_noise
from shail.policies.encoding import Encoding
from shail.policies.feature_maps import FeatureMap
from shail.policies.history import History
from shail.policies.models import LinearModel, Model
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
    _last: list[tuple[Floats, Actions]] = field(default_factory=list, init=False, repr=False)
    """The inputs and the actions of the last decision, if there was one."""

    def __post_init__(self) -> None:
        if not (self.repeat > 0 and 0 < self.history <= MOST_HISTORY):
            raise ValueError("repeat or history is out of range")
        with np.errstate(all="ignore"):
            outputs = self.model(self.memory.first(np.zeros((1, len(self.encoding.sources)))))
        space = self.action_space
        if outputs.shape != (1, space.width) or self.spreads.shape != space.numbers.shape:
            raise ValueError("the model does not fit the actions")
        if not (np.isfinite(outputs).all() and np.isfinite(self.spreads).all()):
            raise ValueError("a number is out of range")

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.features)

    @cached_property
    def memory(self) -> History:
        return History(self.action_space, self.history)

    def predict(self, features: Features, legal: ArrayLike | None = None) -> Any:
        """The likeliest action, as the simulator takes it. For n states, each array has n rows."""
        return self._decide(features, legal, None)

    def act(
        self,
        features: Features,
        legal: ArrayLike | None = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The action as the policy was trained to take it: drawn, or else as in `predict`."""
        return self._decide(features, legal, np.random.default_rng(rng) if self.sample else None)

    def reset(self) -> None:
        """Start an episode: forget the states and actions so far."""
        self._last.clear()

    def predict_proba(self, features: Features, legal: ArrayLike | None = None) -> Floats:
        """Each choice's probability: (n, choices), or (choices,). It adds nothing to a history."""
        if not self.action_space.choices:
            raise ShailError("This policy's actions are numbers, with no choices. Call predict.")
        outputs, parts = self.logits(features, legal), self.action_space.choices.values()
        return np.concat([Categorical(part).mean(outputs) for part in parts], axis=-1)

    def logits(self, features: Features, legal: ArrayLike | None = None) -> Floats:
        return self.outputs(self._next_inputs(features), legal)

    def inputs(self, features: Floats, actions: Actions, starts: Flags) -> Floats:
        """What the model sees of consecutive states, given the codes of the actions in them."""
        return self.memory.of_episodes(self.encoding.expand(features), actions, starts)

    def outputs(self, inputs: Floats, legal: ArrayLike | None = None) -> Floats:
        """With −∞ for an illegal choice."""
        if inputs.ndim == 1:
            outputs = self.model(inputs)
        else:
            outputs = by_blocks(self.model, inputs, max(self.model.weights.shape[1], 64))
        if legal is not None:
            logits = outputs[..., : self.action_space.logits]
            np.copyto(logits, -np.inf, where=~self._checked(legal, logits.shape))
        return outputs

    def _decide(self, features: Features, legal: Any, rng: np.random.Generator | None) -> Any:
        if self.masked and legal is None:
            raise ShailError(
                "This policy was trained with legal actions, and could take an illegal one. "
                "Pass legal=, with a flag for each action."
            )
        space, inputs = self.action_space, self._next_inputs(features)
        noise = None if rng is None else random_noise(space, rng, inputs.shape[:-1])
        actions = choose(space, self.outputs(inputs, legal), None, noise, self.spreads)
        if self.history > 1:
            self._last[:] = [(inputs, np.asarray(actions))]
        return space.native(actions)

    def _next_inputs(self, features: Features) -> Floats:
        states = self.encoding.expand(self.encoding.numbers(features))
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
        if not self.action_space.is_single_choice:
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
            raise _Lacking("This policy is a network. For weights, train with --policy linear.")
        return self.model


class _Lacking(ShailError, AttributeError):
    """An attribute that only another kind of policy has."""

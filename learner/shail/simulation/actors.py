"""Whoever chooses the actions of a batch of episodes: policies, or an expert."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from shail.common.arguments import label_of
from shail.common.formatting import counted
from shail.data.nested import Nesting
from shail.data.vocabulary import checked_actions
from shail.policies.feature_maps import Linear
from shail.policies.models import LinearModel
from shail.policies.policy import Policy
from shail.policies.tree import TreeModel
from shail_protocol.acting import draw_noise
from shail_protocol.environment import Environment
from shail_protocol.episodes import Actions, Columns, Floats, Integers, LinearPolicies, Seeds
from shail_protocol.errors import ShailError
from shail_protocol.plugins import blamed_on

type ExpertFunction = Callable[..., Any]
"""function(features (n, d), legal (n, choices)) gives n actions, as `Policy.predict` would.

Where there are candidates, it also gets those: (n, choices, attributes).
"""


class Moment(NamedTuple):
    """The episodes of a batch that are still running."""

    columns: Columns
    running: Integers  # Their places in the batch.
    seeds: Seeds
    last_actions: Actions
    time: int
    noise: Floats | None = None
    """That of a sampling policy, if it has been drawn ahead."""


class Actor(Protocol):
    def __getitem__(self, part: slice) -> Self:
        """The actor for these episodes alone."""
        ...

    def needs(self, environment: Environment) -> tuple[str, ...]: ...

    def act(self, moment: Moment) -> Actions: ...


@dataclass
class Policies:
    """One policy, or linear ones that differ from it only in their weights."""

    policy: Policy
    weights: Floats | None = None  # (policies, outputs, φ)
    players: Integers | None = None
    """With `weights`: which of them plays each episode."""
    _inputs: Floats = field(init=False)
    """Of each episode's last decision."""

    @classmethod
    def linear(
        cls, environment: Environment, weights: Floats, players: Integers, sample: bool = False
    ) -> Self:
        """On the plain features. Numbers are drawn with a standard deviation of 1."""
        space, model = environment.action_space, LinearModel(Linear(), weights[0])
        spreads = np.ones(len(space.numbers))
        policy = Policy(environment.features, space, model, sample, spreads=spreads)
        return cls(policy, weights, players)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, players=None if self.players is None else self.players[part])

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return environment.observed

    def for_rollout(self, episodes: int) -> LinearPolicies | None:
        """These as any server with `Rollout` can play them, if the protocol can say them."""
        policy, model = self.policy, self.policy.model
        if policy.encoding.categorical or not model.is_plain or policy.repeat * policy.history > 1:
            return None
        if policy.never or policy.gates or policy.candidates:
            return None
        assert not isinstance(model, TreeModel)
        weights = model.weights[None] if self.weights is None else self.weights
        players = np.zeros(episodes, np.int64) if self.players is None else self.players
        return LinearPolicies(weights, players, policy.sample, policy.spreads, model.layers)

    def act(self, moment: Moment) -> Actions:
        """Between decisions each episode holds its last action, for as long as that is allowed."""
        last, legal = moment.last_actions, moment.columns.get("legal")
        if moment.time % self.policy.repeat == 0:
            return self._decide(moment)
        if legal is None and not self.policy.never:
            return last
        holds = ~self.policy.rules.broken(moment.columns["features"], last).any(axis=1)
        if legal is not None:
            holds &= self.policy.action_space.obeys(last, legal)
        return np.where(holds, last.T, self._decide(moment).T).T

    def _decide(self, moment: Moment) -> Actions:
        policy, inputs, lanes = self.policy, self._observe(moment), moment.running
        features, candidates = moment.columns["features"], moment.columns.get("candidates")
        legal: Any = moment.columns.get("legal")
        if policy.never:
            legal = policy.allowed(features, legal, candidates)
        if policy.candidates and candidates is not None:
            inputs, lanes = policy.rows(inputs, legal, candidates), lanes[np.nonzero(legal)[0]]
        if self.weights is None or self.players is None:
            outputs = policy.model(inputs)
        else:
            weights = self.weights[self.players[lanes]]
            outputs = np.matvec(weights, policy.feature_map(inputs))
        if (noise := moment.noise) is None and policy.sample:
            noise = draw_noise(policy.output_space, moment.seeds, moment.time)
        return policy.actions_for(policy.restricted(outputs, legal), features, noise)

    def _observe(self, moment: Moment) -> Floats:
        policy = self.policy
        states = policy.encoding.expand(moment.columns["features"].astype(np.float64, copy=False))
        if policy.history == 1:
            return states
        if moment.time == 0:
            self._inputs = policy.memory.first(states)
            return self._inputs
        inputs = policy.memory.next(self._inputs[moment.running], moment.last_actions, states)
        if moment.time % policy.repeat == 0:
            self._inputs[moment.running] = inputs
        return inputs


@dataclass(frozen=True)
class SimulatedExpert:
    """One of the simulator's own."""

    name: str

    def __getitem__(self, part: slice) -> Self:
        return self

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return ("advice",)

    def act(self, moment: Moment) -> Actions:
        return moment.columns["advice"]


@dataclass(frozen=True)
class UserExpert:
    function: ExpertFunction
    environment: Environment

    @property
    def name(self) -> str:
        return label_of(self.function)

    def __getitem__(self, part: slice) -> Self:
        return self

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return environment.observed

    def act(self, moment: Moment) -> Actions:
        count, space = len(moment.running), self.environment.action_space
        legal = moment.columns.get("legal", np.ones((count, space.logits), bool))
        features = moment.columns["features"].astype(np.float64)
        listed = (
            [moment.columns["candidates"].astype(np.float64)] if self.environment.candidates else []
        )
        with blamed_on(f"The expert {self.name}"):
            given = self.function(features, legal.copy(), *listed)
        actions = self._codes(given, count, moment.time)
        if not (obeyed := space.obeys(actions, legal)).all():
            raise ShailError(
                f"The expert {self.name} chose the illegal action "
                f"{space.values(actions[obeyed.argmin()])} at step {moment.time}. "
                "Choose among the legal ones."
            )
        return actions

    def _codes(self, given: Any, count: int, time: int) -> NDArray[Any]:
        space = self.environment.action_space
        place = f"The expert {self.name}, at step {time}"
        try:
            actions = Nesting.of_actions(space).array(given).reshape(count, len(space.parts))
        except ValueError, ShailError:
            raise ShailError(
                f"The expert {self.name} gave {given!r:.200} for {count} states. Give an action "
                f"for each, with {counted(len(space.parts), 'part')}."
            ) from None
        return space.codes(checked_actions(space, actions, lambda _: place))


type Expert = SimulatedExpert | UserExpert


def find_expert(expert: str | ExpertFunction | None, environment: Environment) -> Expert:
    """By name or as a function. None is the simulator's first."""
    if callable(expert):
        return UserExpert(expert, environment)
    if expert is None and not environment.experts:
        raise ShailError(
            f"{environment.name} has no expert of its own. Give demonstrations with --demos FILE, "
            "or an expert with --expert module:function."
        )
    return SimulatedExpert(environment.expert(expert or environment.experts[0].name).name)

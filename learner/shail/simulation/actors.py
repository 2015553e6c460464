"""Whoever chooses the actions of a batch of episodes: policies, or an expert."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from shail.common.arguments import label_of
from shail.policies.encoding import Encoding
from shail_protocol.acting import choose_actions, draw
from shail_protocol.environment import Environment
from shail_protocol.episodes import Columns, Flags, Floats, Integers, Seeds
from shail_protocol.errors import ShailError
from shail_protocol.plugins import blamed_on

type ExpertFunction = Callable[[Floats, Flags], ArrayLike]
"""function(features (n, d), legal (n, actions)) gives n actions, in the environment's numbers."""


class Moment(NamedTuple):
    """The episodes of a batch that are still running."""

    columns: Columns
    running: Integers  # Their places in the batch.
    seeds: Seeds
    last_actions: Integers
    time: int


class Actor(Protocol):
    def __getitem__(self, part: slice) -> Self:
        """The actor for these episodes alone."""
        ...

    def needs(self, environment: Environment) -> tuple[str, ...]: ...

    def act(self, moment: Moment) -> Integers: ...


@dataclass(frozen=True)
class Policies:
    """Policies that differ only in their weights, and which of them plays each episode."""

    encoding: Encoding
    weights: Floats  # (policies, actions, inputs)
    players: Integers  # (episodes,)
    sample: bool = False
    repeat: int = 1

    def __getitem__(self, part: slice) -> Self:
        return replace(self, players=self.players[part])

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return environment.observed

    def act(self, moment: Moment) -> Integers:
        """Between decisions each episode holds its last action, for as long as that is legal."""
        last, legal = moment.last_actions, moment.columns.get("legal")
        if moment.time % self.repeat == 0:
            return self._decide(moment)
        if legal is None:
            return last
        return np.where(legal[np.arange(len(last)), last], last, self._decide(moment))

    def _decide(self, moment: Moment) -> Integers:
        inputs = self.encoding(moment.columns["features"])
        if len(self.weights) == 1:
            logits = inputs @ self.weights[0].T
        else:
            logits = np.einsum("nai,ni->na", self.weights[self.players[moment.running]], inputs)
        draws = draw(moment.seeds, moment.time) if self.sample else None
        return np.asarray(choose_actions(logits, moment.columns.get("legal"), draws))


@dataclass(frozen=True)
class SimulatedExpert:
    """One of the simulator's own."""

    name: str

    def __getitem__(self, part: slice) -> Self:
        return self

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return ("advice",)

    def act(self, moment: Moment) -> Integers:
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

    def act(self, moment: Moment) -> Integers:
        count, first = len(moment.running), self.environment.first_action
        numbers = np.arange(len(self.environment.actions)) + first
        legal = moment.columns.get("legal", np.ones((count, len(numbers)), bool))
        features = moment.columns["features"].astype(np.float64)
        with blamed_on(f"The expert {self.name}"):
            actions = np.asarray(self.function(features, legal.copy()))
        if actions.shape != (count,) or not np.isin(actions, numbers).all():
            raise ShailError(
                f"The expert {self.name} gave {np.array2string(actions, threshold=8)} for {count} "
                f"states. Give an action from {first} to {numbers[-1]} for each."
            )
        indices = actions.astype(np.int64) - first
        if not (allowed := legal[np.arange(count), indices]).all():
            raise ShailError(
                f"The expert {self.name} chose the illegal action {actions[allowed.argmin()]} "
                f"at step {moment.time}. Choose among the legal ones."
            )
        return indices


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

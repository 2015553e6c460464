"""Rewards made from a simulator's columns: shaping rewards and scores alike."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.arguments import label_of
from shail.common.expressions import STEP_NAMES, Expression
from shail_protocol.environment import RESERVED_NAMES, Environment
from shail_protocol.episodes import TERMINATED, Columns, Flags, Floats, Integers, Rollouts
from shail_protocol.errors import ShailError, UnknownNameError, listing
from shail_protocol.plugins import blamed_on

type RewardFunction = Callable[[Steps], ArrayLike]

_LARGEST = 1e100
"""Beyond this, a reward's square could overflow."""


@dataclass(frozen=True, eq=False)
class Steps(Mapping[str, Floats]):
    """Steps of episodes, by name: signals, features, `action`, `step` and `terminated`.

    Each is an array of floats with a number for each step. Features are those of the state
    that the step led to, and `steps["features"]` holds them all. `steps.prev("x")` is x before it.
    The parts of an action go by their names, and `steps["action"]` holds them all.
    The attributes of the chosen candidate go by theirs.
    """

    environment: Environment
    before: Columns
    after: Columns
    actions: NDArray[Any]
    episodes: Integers
    times: Integers
    terminated: Flags
    read: set[str] = field(default_factory=set)
    """The names that have been asked for."""

    @classmethod
    def of(cls, environment: Environment, rollouts: Rollouts) -> Steps:
        assert rollouts.actions is not None
        episodes, rows = rollouts.episode_of_step, rollouts.rows_before
        times = np.arange(rollouts.steps) - rollouts.first_steps[episodes]
        last = times == rollouts.lengths[episodes] - 1
        before = {name: column[rows] for name, column in rollouts.columns.items()}
        after = {name: column[rows + 1] for name, column in rollouts.columns.items()}
        terminated = last & (rollouts.endings[episodes] == TERMINATED)
        return cls(environment, before, after, rollouts.actions, episodes, times, terminated)

    def __getitem__(self, name: str) -> Floats:
        self.read.add(name)
        space = self.environment.action_space
        if name in ("action", *space.names):
            values = space.columns(space.values(self.actions)).astype(np.float64)
            if name in space.names or len(space.parts) == 1:
                return values[:, space.names.index(name) if name in space.names else 0]
            return values
        if name in self._attributes:
            chosen = self.before["candidates"][np.arange(len(self.actions)), self.actions]
            return np.asarray(chosen[:, self._attributes.index(name)], np.float64)
        if name == "step":
            return self.times.astype(np.float64)
        if name == "terminated" and name not in (*self.after, *self._feature_columns):
            return self.terminated.astype(np.float64)  # Unless the simulator has its own.
        return self._column(self.after, name)

    def __iter__(self) -> Iterator[str]:
        names = *self.after, *self._feature_columns, *self.environment.action_space.names
        names += *STEP_NAMES, *self._attributes
        return iter(dict.fromkeys(names))

    def __len__(self) -> int:
        return len(list(iter(self)))

    def prev(self, name: str) -> Floats:
        self.read.add(name)
        return self._column(self.before, name)

    def value(self, name: str, previous: bool) -> Floats:
        return self.prev(name) if previous else self[name]

    def _column(self, columns: Columns, name: str) -> Floats:
        if name in self._feature_columns:
            return columns["features"][:, self._feature_columns[name]].astype(np.float64)
        if name not in columns:
            raise _UnknownColumn(UnknownNameError.among("signal or feature", name, self))
        return columns[name].astype(np.float64)

    @cached_property
    def _attributes(self) -> list[str]:
        return [each.name for each in self.environment.candidates if "candidates" in self.before]

    @cached_property
    def _feature_columns(self) -> dict[str, int]:
        return _places_of_features(self.environment) if "features" in self.after else {}


def _places_of_features(environment: Environment) -> dict[str, int]:
    """By each name and each alias."""
    features = list(enumerate(environment.features))
    return {f.alias: at for at, f in features if f.alias} | {f.name: at for at, f in features}


class _UnknownColumn(ShailError, KeyError):
    """A KeyError, as a mapping must raise, with a message for the user."""


class Reward:
    """An expression or a function of `Steps`, with the columns that it needs."""

    def __init__(self, source: str | RewardFunction, environment: Environment, role: str) -> None:
        self._source: Expression | RewardFunction
        self._environment, self._role = environment, role
        self._names: set[str] = set()
        """What it reads. For a function, what it has read so far."""
        hidden = [s.name for s in environment.signals if s.score_only and role == "shaping"]
        signals = [name for name in environment.signal_names if name not in hidden]
        if callable(source):
            self._source, self.text = source, label_of(source)
            listed = ["candidates"] if environment.candidates else []
            self.columns, self.is_affine = ("features", *listed, *signals), False
            return

        if not isinstance(source, str):
            raise ShailError(
                f"The {role} is {source!r}. Give an expression in quotes, or a function."
            )
        parts, features = environment.action_space.parts, _places_of_features(environment)
        names: dict[str, Mapping[str, float]] = {name: {} for name in (*signals, *STEP_NAMES)}
        names |= {p.name: dict(zip(p.choices, p.values.tolist(), strict=True)) for p in parts}
        names["action"] = names[parts[0].name]
        names |= {name: environment.features[at].codes for name, at in features.items()}
        attributes = {attribute.name: attribute.codes for attribute in environment.candidates}
        names |= attributes
        timeless = *STEP_NAMES, *attributes, *(part.name for part in parts)
        expression = Expression(source, names | {name: {} for name in hidden}, timeless)
        self._source, self._names = expression, expression.names
        if "action" in expression.names and len(parts) > 1:
            raise ShailError(
                f"The {role} uses `action`, which has {len(parts)} parts here. "
                f"Name each: {listing(part.name for part in parts)}."
            )
        if forbidden := [name for name in hidden if name in expression.names]:
            raise ShailError(
                f"{forbidden[0]} is a teacher's true reward, which is only for reports. "
                f"Make the shaping reward from features, or from: {', '.join(signals)}."
            )
        self.text, self.is_affine = expression.text, expression.is_affine(signals)
        self.columns = tuple(name for name in signals if name in expression.names)
        if expression.names.intersection(features):
            self.columns += ("features",)
        if expression.names.intersection(attributes):
            self.columns += ("candidates",)

    def shares_inputs_with(self, other: Reward) -> bool:
        """Whether they read a signal or a feature in common."""
        return not self._inputs.isdisjoint(other._inputs)

    @property
    def _inputs(self) -> set[str | int]:
        """A feature goes by its place, since it may have two names."""
        places = _places_of_features(self._environment)
        found: set[str | int] = {places.get(name, name) for name in self._names - {"step"}}
        return found.union(places.values()) if "features" in found else found

    @property
    def needs_only_states(self) -> bool:
        """Whether it follows from two states and the action between them, so needs no learning."""
        is_expression = isinstance(self._source, Expression) and "step" not in self._names
        return is_expression and set(self.columns) <= {"features", "terminated"}

    def of_imagined_steps(self, steps: Steps) -> Floats:
        """For a reward that `needs_only_states`. Unlike `of_steps`, this may not be finite."""
        assert isinstance(self._source, Expression)
        return np.broadcast_to(self._source(steps.value), steps.times.shape)

    def of_steps(self, steps: Steps) -> Floats:
        source = self._source
        if isinstance(source, Expression):
            values = source(steps.value)
        else:  # Other columns may be at hand, but a shaping reward never sees a score.
            before, after = ({k: c[k] for k in self.columns} for c in (steps.before, steps.after))
            with blamed_on(f"The {self._role} {self.text}"):
                values = source(replace(steps, before=before, after=after, read=self._names))
        try:
            rewards = np.broadcast_to(np.asarray(values, np.float64), steps.times.shape)
        except TypeError, ValueError:
            raise ShailError(
                f"The {self._role} {self.text} must give a number for each of the "
                f"{len(steps.times)} steps. It gave a {type(values).__name__} that does not fit."
            ) from None
        if not (sound := np.abs(rewards) < _LARGEST).all():
            at, part = int(sound.argmin()), self.text
            if isinstance(source, Expression):
                part = source.culprit(lambda name, previous: steps.value(name, previous)[at])
            raise ShailError(
                f"The {self._role} {self.text!r} gave {rewards[at]} in episode "
                f"{steps.episodes[at]}, step {steps.times[at]}, at {part}. Make it a finite "
                "number: a large penalty, such as -100, rules a move out."
            )
        return rewards

    def of_episodes(self, rollouts: Rollouts) -> Floats:
        """Each episode's total, from its steps or, if the reward is affine, from its totals."""
        if rollouts.actions is not None:
            rewards = self.of_steps(Steps.of(self._environment, rollouts))
            return np.add.reduceat(rewards, rollouts.first_steps)
        assert isinstance(self._source, Expression)
        constant = self._source(lambda name, _: 0.0)
        totals = self._source(lambda name, _: rollouts.columns[name].astype(np.float64))
        if not np.all(np.abs(totals) < _LARGEST):
            part = self._source.culprit(lambda name, _: 1.0)
            raise ShailError(
                f"The {self._role} {self.text!r} gives no finite number, at {part}. Mend that part."
            )
        # The constant is earned at every step, and `totals` has it once.
        return np.asarray(totals + (rollouts.lengths - 1) * constant, np.float64)


def shaping_reward(source: str | RewardFunction | None, environment: Environment) -> Reward:
    """From an expression, a function, or the name of a suggested shaping. None is the first."""
    suggested = {shaping.name: shaping.expression for shaping in environment.shapings}
    if source is None:
        if not suggested:
            raise ShailError(
                f"{environment.name} suggests no shaping reward. Give one with --shaping: "
                f"`shail describe {environment.name}` lists what it can use."
            )
        source = environment.shapings[0].expression
    elif isinstance(source, str):
        known = *environment.signal_names, *_places_of_features(environment), *RESERVED_NAMES
        known += *STEP_NAMES, *environment.action_space.names
        known += tuple(attribute.name for attribute in environment.candidates)
        if source.isidentifier() and source not in (*suggested, *known):
            names = [*suggested, *(s.name for s in environment.signals if not s.score_only)]
            raise UnknownNameError.among("shaping reward or signal", source, dict.fromkeys(names))
        source = suggested.get(source, source)
    return Reward(source, environment, "shaping")

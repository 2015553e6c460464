"""Who plays the checks' episodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shail.simulation.actors import Actor, Moment
from shail_protocol.acting import act, choose, draw_noise
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Environment
from shail_protocol.episodes import Actions, Floats, Integers, LinearPolicies, Rollouts

_WIDEST_SPREAD = 1000.0
"""Bounds that lie further apart say little of the numbers that a simulator expects."""


def usual_numbers(space: ActionSpace) -> tuple[Floats, Floats]:
    """A centre and a spread for each part that is a number. Some draws then reach its bounds."""
    low, high = space.limits[:, space.numbers]
    radius = high / 2 - low / 2
    narrow = radius <= _WIDEST_SPREAD
    return np.where(narrow, low + radius, np.clip(0, low, high)), np.where(narrow, radius, 1.0)


@dataclass(frozen=True)
class RandomActor:
    """Takes legal actions at random. With `in_unison`, every episode makes the same draws."""

    space: ActionSpace
    in_unison: bool = False

    def __getitem__(self, part: slice) -> Self:
        return self

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return environment.observed

    def act(self, moment: Moment) -> Actions:
        seeds = np.zeros_like(moment.seeds) if self.in_unison else ~moment.seeds
        space, legal = self.space, moment.columns.get("legal")
        logits = space.logits if legal is None else legal.shape[1]
        outputs = np.zeros((len(seeds), logits + len(space.numbers)))
        outputs[:, logits:], spreads = usual_numbers(space)
        noise = draw_noise(space, seeds, moment.time)
        return np.asarray(choose(space, outputs, legal, noise, spreads))


@dataclass(frozen=True)
class ProtocolActor:
    """Acts through `Play` as a server must in `Rollout`."""

    space: ActionSpace
    policies: LinearPolicies

    def __getitem__(self, part: slice) -> Self:
        return replace(self, policies=self.policies[part])

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return environment.observed

    def act(self, moment: Moment) -> Actions:
        features, legal = moment.columns["features"], moment.columns.get("legal")
        return act(
            self.space, self.policies, moment.running, features, moment.seeds, moment.time, legal
        )


@dataclass(frozen=True)
class Follower:
    """Takes the actions of a rollout wherever they are its actor's own but for rounding.

    A real number's last digit depends on the order of a sum, and a chaotic task would magnify it.
    """

    actor: Actor
    actions: Actions
    first_steps: Integers
    lengths: Integers

    @classmethod
    def of(cls, actor: Actor, rollouts: Rollouts) -> Self:
        assert rollouts.actions is not None
        return cls(actor, rollouts.actions, rollouts.first_steps, rollouts.lengths)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(
            self.actor[part], self.actions, self.first_steps[part], self.lengths[part]
        )

    def needs(self, environment: Environment) -> tuple[str, ...]:
        return self.actor.needs(environment)

    def act(self, moment: Moment) -> Actions:
        steps = self.first_steps + np.minimum(moment.time, self.lengths - 1)
        ours, theirs = self.actor.act(moment), self.actions[steps[moment.running]]
        return np.where(np.isclose(ours, theirs, rtol=1e-9, atol=1e-9), theirs, ours)

"""A task of any size, for `scaling.py`: push a drifting point back to the origin."""

from functools import cache
from typing import Any

import gymnasium
import numpy as np

from shail_protocol.episodes import Flags, Floats, Integers

NAME = "gym:adjustable:Adjustable-v0"


@cache
def pushes(features: int, actions: int) -> Floats:
    """The direction in which each action moves the point: (actions, features)."""
    directions = np.random.default_rng(0).normal(size=(actions, features))
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def expert(features: Floats, legal: Flags) -> Integers:
    """The push that points most nearly home. This is a linear policy."""
    return np.asarray((features @ pushes(features.shape[1], legal.shape[1]).T).argmin(axis=1))


class Adjustable(gymnasium.Env[Floats, Any]):
    """The reward is minus the squared distance. Only the time limit ends an episode."""

    def __init__(self, features: int = 10, actions: int = 3) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (features,), np.float64)
        self.action_space = gymnasium.spaces.Discrete(actions)
        self._pushes, self._point = pushes(features, actions), np.zeros(features)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, Any]:
        super().reset(seed=seed)
        self._point = self._noise()
        return self._point, {}

    def step(self, action: int) -> tuple[Floats, float, bool, bool, Any]:
        self._point = 0.8 * self._point + self._pushes[action] + self._noise()
        return self._point, -float(self._point @ self._point), False, False, {}

    def _noise(self) -> Floats:
        return self.np_random.standard_normal(len(self._point))


gymnasium.register("Adjustable-v0", "adjustable:Adjustable")

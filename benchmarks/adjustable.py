"""Two tasks of any size, for `scaling.py`: push a drifting point back to the origin."""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from shail_protocol.episodes import Flags, Floats


@cache
def directions(count: int, features: int) -> Floats:
    drawn = np.random.default_rng(0).normal(size=(count, features))
    return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))


class Drifting(gymnasium.Env[Any, Any]):
    """The reward is minus the squared distance. Only the time limit ends an episode."""

    def __init__(self, features: int) -> None:
        self.observation_space = Box(-np.inf, np.inf, (features,), np.float64)
        self._point = np.zeros(features)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._point = self.np_random.standard_normal(len(self._point))
        return self._observe(), {}

    def _pushed(self, push: Floats) -> Any:
        self._point = 0.8 * self._point + push + self.np_random.standard_normal(len(push))
        return self._observe(), -float(self._point @ self._point), False, False, {}

    def _observe(self) -> Any:
        return self._point


class Thrusters(Drifting):
    """Half the parts of an action are switches (back, off, forth), and half are throttles."""

    def __init__(self, features: int = 10, parts: int = 2) -> None:
        super().__init__(features)
        half = parts // 2
        self.action_space = Dict(switch=MultiDiscrete([3] * half), throttle=Box(-1, 1, (half,)))

    def step(self, action: Any) -> Any:
        strengths = np.append(action["switch"] - 1, action["throttle"])
        return self._pushed(strengths @ directions(len(strengths), len(self._point)))


class Offers(Drifting):
    """Each decision is among a fresh list of pushes."""

    def __init__(self, features: int = 10, candidates: int = 10) -> None:
        super().__init__(features)
        self._shape, self.action_space = (candidates, features), Discrete(candidates)
        offers = Box(-np.inf, np.inf, self._shape, np.float64)
        self.observation_space = Dict(point=self.observation_space, candidates=offers)

    def step(self, action: Any) -> Any:
        return self._pushed(self._offers[action])

    def _observe(self) -> Any:
        self._offers = self.np_random.standard_normal(self._shape) / 2
        return {"point": self._point, "candidates": self._offers}


def thrust_home(features: Floats, legal: Flags) -> list[dict[str, Any]]:
    half = legal.shape[1] // 3
    wanted = -np.tanh(features @ directions(2 * half, features.shape[1]).T)
    return [
        {"switch": row[:half].round().astype(int) + 1, "throttle": row[half:]} for row in wanted
    ]


def take_nearest(features: Floats, legal: Flags, candidates: Floats) -> Any:
    return np.linalg.norm(0.8 * features[:, None] + candidates, axis=2).argmin(axis=1)


for name in "Thrusters", "Offers":
    gymnasium.register(f"{name}-v0", f"{__name__}:{name}")

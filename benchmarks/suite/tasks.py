"""Gymnasium environments that only the suite has. Importing this registers them."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv
from gymnasium.spaces import Box


class BlindCartPole(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Position and angle, without their velocities."""

    def __init__(self) -> None:
        super().__init__(CartPoleEnv())
        full: Any = self.env.observation_space
        self.observation_space = Box(full.low[::2], full.high[::2])

    def observation(self, observation: Any) -> Any:
        return observation[::2]


class ClutteredCartPole(gymnasium.ObservationWrapper[Any, Any, Any]):
    """The four features, and then twenty of noise."""

    def __init__(self) -> None:
        super().__init__(CartPoleEnv())
        self.observation_space = Box(-np.inf, np.inf, (24,))

    def observation(self, observation: Any) -> Any:
        return np.append(observation, self.np_random.normal(size=20)).astype(np.float32)


class WindyPendulum(PendulumEnv):
    """At every step, a gust changes its spin."""

    def step(self, u: Any) -> Any:
        self.state[1] += self.np_random.normal(0, 0.1)
        calm: Any = super()
        return calm.step(u)


class Tank(gymnasium.Env[Any, Any]):
    """A valve drains a tank, whose inflow drifts. The reward is for holding it half full."""

    observation_space, action_space = Box(0, 1, (2,)), Box(0, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._state = self.np_random.uniform([0.2, 0.1], [0.8, 0.6])
        return self._state.astype(np.float32), {}

    def step(self, action: Any) -> Any:
        level, inflow = self._state
        level += 0.02 * (inflow - action[0] * np.sqrt(level))
        self._state = np.clip(
            [level, inflow + self.np_random.normal(0, 0.01)], [0, 0.05], [1, 0.65]
        )
        return self._state.astype(np.float32), -abs(self._state[0] - 0.5), False, False, {}


for name, steps in (
    ("BlindCartPole", 500),
    ("ClutteredCartPole", 500),
    ("WindyPendulum", 200),
    ("Tank", 2000),
):
    gymnasium.register(f"{name}-v0", f"{__name__}:{name}", max_episode_steps=steps)

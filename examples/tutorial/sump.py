"""A storm-water sump with a two-speed pump, as a Gymnasium environment."""

import gymnasium
import numpy as np
from gymnasium import spaces

OFF, SLOW, FAST = range(3)
PUMPED = (0.0, 0.04, 0.12)
POWER = (0.0, 0.1, 0.5)


class Sump(gymnasium.Env):
    """Observations: the water level, from 0 (empty) to 1 (full), and the inflow in one step.

    Actions: off, slow, fast. The reward is what a step costs: power, 10 for a flood, and 10 for
    running the pump dry. The weather drifts between drought and storm.
    """

    observation_space = spaces.Box(np.float32([0, 0]), np.float32([1, 0.11]))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.inflow = self.np_random.uniform([0.3, 0.02], [0.7, 0.06])
        return self._observe(), {}

    def step(self, action):
        level = self.level + self.inflow - PUMPED[action]
        flood, dry = bool(level > 1), bool(level < 0)
        self.level = min(max(level, 0), 1)
        self.inflow = min(max(self.inflow + self.np_random.normal(0, 0.008), 0), 0.11)
        reward = -POWER[action] - 10 * flood - 10 * dry
        return self._observe(), reward, False, False, {"flood": flood, "dry": dry}

    def _observe(self):
        return np.float32([self.level, self.inflow])


gymnasium.register("Sump-v0", Sump, max_episode_steps=100)

"""Small Gymnasium environments, each odd in some way."""

from threading import Event

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv


class Walk(gymnasium.Env):
    """Reach the goal. Actions count from −1, there is no time limit, and observations nest."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(
        {
            "place": spaces.Box(-99, 99, (1, 1)),
            "rest": spaces.Tuple((spaces.Discrete(3, start=5), spaces.MultiBinary(2))),
        }
    )

    def __init__(self, goal=4, fails_at=None):
        self.goal, self.fails_at = goal, fails_at

    def reset(self, *, seed=None, options=None):
        legacy = np.random.RandomState(seed)
        self.place = (options or {}).get("start", legacy.randint(-3, 1))
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += action
        if self.place == self.fails_at:
            raise RuntimeError("fell off " + "!" * 50_000)
        info = {"to go": {"steps": self.goal - self.place}, "reward": 7, "note": "text"}
        if self.place == self.goal == 4:
            info["reward"] = np.inf
        return self._observe(), -1.0, self.place == self.goal, False, info

    def _observe(self):
        rest = 5 + self.place % 3, np.array([0, 1], np.int8)
        return {"place": np.array([[self.place]], np.float32), "rest": rest}


class Sticky(Walk):
    """While `free` is clear, a step backwards hangs."""

    observation_space = spaces.Box(-99, 99, (1,))
    stuck, free = Event(), Event()

    def step(self, action):
        if action == -1 and not self.free.is_set():
            self.stuck.set()
            self.free.wait()
        return super().step(action)

    def _observe(self):
        return np.array([self.place], np.float32)


class Wide(gymnasium.Env):
    """Has 1,000 features, and never ends."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 1, (1000,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1000), {}

    def step(self, action):
        return np.zeros(1000), 1.0, False, False, {}


def many_poles(num_envs, **_):
    return SyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * num_envs)


gymnasium.register("Walk-v0", Walk)
gymnasium.register("Wide-v0", Wide)
gymnasium.register("Sticky-v0", Sticky, max_episode_steps=100)
gymnasium.register(
    "Poles-v0",
    gymnasium.spec("CartPole-v1").entry_point,
    max_episode_steps=500,
    vector_entry_point=many_poles,
)

"""Small tasks with their teachers. Runs in samples/ were trained on them."""

import random
from contextlib import contextmanager

import gymnasium
import numpy as np
from gymnasium import spaces

import shail
from shail_simulator import Simulation
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server


@contextmanager
def connected(name):
    """To a server in this process."""
    running = start_server(find_builders([name], {}))
    try:
        with shail.connect(name, running.address) as sim:
            yield sim
    finally:
        running.server.stop(0).wait()


def shift(decide, signal, seed):
    rng = random.Random(seed)
    for _ in range(4):
        calls = rng.randint(0, 8)
        signal(wrong=abs(decide({"calls": calls}) - (calls // 3 + 1)))


vans = Simulation(
    shift, features={"calls": int}, actions=[1, 2, 3], signals=["wrong"], shaping="-wrong"
)


def sized(features, legal):
    return (features[:, 0] // 3).astype(int) + 1


def alarms(decide, signal, seed):
    rng = random.Random(seed)
    for _ in range(10):
        set_for = 1.7e9 + rng.uniform(0, 500)
        time = set_for + rng.uniform(-20, 20)
        rang = decide({"time": time, "set_for": set_for}) == "ring"
        signal(late=time > set_for and not rang)


alarm = Simulation(
    alarms,
    features={"time": float, "set_for": float},
    actions=["sleep", "ring"],
    signals=["late"],
    shaping="-late",
)


def on_time(features, legal):
    return (features[:, 0] > features[:, 1]).astype(int)


class Shelf(gymnasium.Env):
    """A Dict observation, and masks."""

    observation_space = spaces.Dict({"stock": spaces.Box(0, 1, (2,)), "door": spaces.Discrete(2)})
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look()

    def step(self, action):
        reward = float(self.stock[action]) if action < 2 else 0.0
        observation, info = self._look()
        return observation, reward, False, False, info

    def _look(self):
        self.stock = self.np_random.random(2, np.float32)
        door = int(self.np_random.integers(2))
        return {"stock": self.stock, "door": door}, {"action_mask": np.int8([door, 1, 1])}


def fullest(features, legal):
    return np.where(legal[:, 0] & (features[:, 1] > features[:, 2]), 0, 1)


class Cart(gymnasium.Env):
    """An action of three parts: a gear from 1, and two real numbers."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Dict(
        {"gear": spaces.Discrete(2, start=1), "push": spaces.Box(-1, 1, (2,))}
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = -float(np.abs(action["push"] + self.place).sum())
        return self._look(), reward, False, False, {}

    def _look(self):
        self.place = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.place


def homing(features, legal):
    x, y = features.T
    return {"gear": 1 + (x + y**2 > 0.3), "push": np.column_stack([-x / 2, -(y**3)])}


gymnasium.register("Shelf-v0", Shelf, max_episode_steps=4)
gymnasium.register("Cart-v0", Cart, max_episode_steps=5)


def nights(decide, signal, seed):
    rng = random.Random(seed)
    for _ in range(12):
        state = {"stock": rng.randint(0, 20), "day": rng.choice(["mon", "sat"])}
        order = decide(state)
        signal(short=state["stock"] + order < 5, crammed=state["stock"] + order > 42)


kiosk = Simulation(
    nights,
    features={"stock": int, "day": ["mon", "sat"]},
    actions=range(51),
    signals=["short", "crammed"],
    shaping="-short - crammed",
    horizon=12,
    max_batch=16,
)


def restocking(features, legal):
    """Nothing, or a crate, which is larger on Saturday."""
    return np.where(features[:, 0] < 8, 30 + 10 * features[:, 1], 0)


def rounds(decide, signal, seed):
    rng = random.Random(seed)
    for _ in range(5):
        calls = [
            {"wait": rng.randint(0, 60), "ward": rng.choice(["day", "acute"])}
            for _ in range(rng.randint(1, 6))
        ]
        seen = calls.pop(decide({"hour": rng.randint(0, 23)}, candidates=calls))
        signal(passed_over=any(call["wait"] > seen["wait"] + 30 for call in calls))


ward = Simulation(
    rounds,
    features={"hour": int},
    candidates={"wait": int, "ward": ["day", "acute"]},
    signals=["passed_over"],
    shaping="-passed_over",
    horizon=5,
    max_batch=16,
)


def triage(features, legal, candidates):
    return np.where(legal, candidates[..., 0] + 25.5 * candidates[..., 1], -1).argmax(axis=1)

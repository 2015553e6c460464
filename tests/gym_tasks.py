"""Small Gymnasium environments, each odd in some way, and ways to host and play them."""

from contextlib import closing, contextmanager
from threading import Event

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from shail_protocol.client import Client
from shail_protocol.episodes import RUNNING, Episodes, Rollouts
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server


@contextmanager
def served(name, operator=None, **options):
    """A client, the description, and what makes requests for episodes."""
    running = start_server(find_builders([name], operator or {}))
    try:
        with closing(Client(running.address)) as client:
            [environment] = client.describe(name, options)

            def episodes(seeds, *columns, **fields):
                seeds = np.array(seeds, np.uint64)
                return Episodes(name, seeds, columns, options=options, **fields)

            yield client, environment, episodes
    finally:
        running.server.stop(0).wait()


@contextmanager
def registered_as(entry_point, **registered):
    gymnasium.register("Mine-v0", entry_point, **registered)
    try:
        yield "gym:Mine-v0"
    finally:
        del gymnasium.registry["Mine-v0"]


@contextmanager
def hosted_as(entry_point, operator=None, **registered):
    """As `served`, for an environment that is Mine-v0 meanwhile."""
    with registered_as(entry_point, **registered) as name, served(name, operator) as found:
        yield found


def world_of(entry_point, operator=None, **registered):
    with registered_as(entry_point, **registered) as name:
        return find_builders([name], operator or {})[name]({})


def play(client, environment, episodes, act):
    """Whole episodes through `Play`, where act(columns, running, time) gives codes."""
    running, time = np.arange(len(episodes)), 0
    rows, actions, endings = ([[] for _ in running] for _ in range(3))
    with client.play(environment) as stream:
        report = stream.reset(episodes)
        while True:
            for row, episode in enumerate(running):
                rows[episode].append({name: c[row] for name, c in report.columns.items()})
                endings[episode] = report.endings[row]
            if not (going := report.endings == RUNNING).any():
                break
            running = running[going]
            codes = act({name: c[going] for name, c in report.columns.items()}, running, time)
            for episode, code in zip(running, codes, strict=True):
                actions[episode].append(code)
            report, time = stream.step(codes), time + 1
    columns = {name: np.array([r[name] for some in rows for r in some]) for name in report.columns}
    lengths = np.array([len(some) for some in actions])
    return Rollouts(lengths, np.array(endings), columns, np.concatenate(actions))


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

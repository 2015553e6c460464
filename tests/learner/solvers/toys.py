"""Small tasks whose truth is known, for the default solver's parts."""

from contextlib import contextmanager

import gymnasium
import numpy as np
from gymnasium import spaces

import shail
from desk import connected
from shail.build_problem import build_problem
from shail.rewards.reward import shaping_reward
from shail.settings import Settings
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.survey import Survey
from shail.solvers.default.tuning import DEFAULT
from shail_simulator import Simulation

DRIFT, PUSH = np.array([[1, 0.1], [0, 0.9]]), np.array([0, 0.2])


class Slide(gymnasium.Env):
    """Exactly linear, except that a wall at `wall` throws it back."""

    observation_space, action_space = spaces.Box(-9, 9, (2,), float), spaces.Box(-1, 1, (1,), float)

    def __init__(self, wall=100.0):
        self.wall = wall

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-1, 1, 2)
        return self.state, {}

    def step(self, action):
        self.state = DRIFT @ self.state + PUSH * action[0]
        if self.state[0] > self.wall:
            self.state = self.np_random.uniform(-1, 0, 2)
        return self.state, -(self.state[0] ** 2), False, False, {}


def lazy(features, legal):
    return (-0.05 * features[:, :1]).clip(-1, 1)


class Wheel(gymnasium.Env):
    """It shows its angle as a cosine and a sine, beside a feature that wanders by itself."""

    observation_space, action_space = spaces.Box(-9, 9, (3,), float), spaces.Box(-1, 1, (1,), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.angle, self.wind = self.np_random.uniform(-3, 3), 0.0
        return self.seen(), {}

    def step(self, action):
        self.angle += 0.5 * action[0]
        self.wind += self.np_random.normal(0, 0.1)
        return self.seen(), np.cos(self.angle), False, False, {}

    def seen(self):
        return np.array([np.cos(self.angle), np.sin(self.angle), self.wind])


class Ledge(gymnasium.Env):
    """A walk along a ledge, which ends at either edge. Every step costs a little."""

    observation_space, action_space = spaces.Box(-5, 5, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1)
        return np.float32([self.place]), {}

    def step(self, action):
        self.place += 2 * action - 1
        return np.float32([self.place]), -1 - 0.1 * abs(self.place), abs(self.place) > 3, False, {}


def stays(features, legal):
    return features[:, 0] < 0


def leaves(features, legal):
    return features[:, 0] > 0


def until_closing(decide, signal, seed):
    for left in range(5 + seed % 20, 0, -1):
        signal(cost=1 + decide({"left": left}))


shift = Simulation(
    until_closing,
    features={"left": int},
    actions=[0, 1],
    signals=["cost"],
    shaping="-cost",
    horizon=100,
)


def toss(decide, signal, seed):
    luck = np.random.default_rng(seed).normal(size=2)
    signal(gain=10 * luck[0] + (1 + luck[1]) * decide({"x": 0.0}))


lottery = Simulation(
    toss,
    features={"x": float},
    actions=[0, 1],
    signals=["gain"],
    shaping="gain",
    horizon=1,
    max_batch=64,
)

gymnasium.register("Slide-v0", Slide, max_episode_steps=30)
gymnasium.register("Wall-v0", Slide, max_episode_steps=30, kwargs={"wall": 0.8})
gymnasium.register("Wheel-v0", Wheel, max_episode_steps=50)
gymnasium.register("Ledge-v0", Ledge, max_episode_steps=60)


@contextmanager
def surveyed(name, teacher, pairs, shaping=None, tuning=DEFAULT, max_steps=np.inf, **settings):
    """`teacher` is a function, or ready demonstrations."""
    with connected(name) as sim:
        demos = sim.demonstrate(pairs, teacher) if callable(teacher) else teacher
        reward = shaping_reward(shaping, sim.environment)
        chosen = Settings(environment=sim.environment, policy="linear", **settings)
        problem = build_problem(sim, demos, reward, chosen)
        problem.budget.max_steps = max_steps
        reference = problem.pairs.outputs(problem.fits.reference_weights)
        yield Survey(problem, Admissible.of(problem.pairs, problem.floor, reference), tuning)


UNDECIDED = shail.Demonstrations([[0.0], [0.0]], [0, 1])

"""Simulators that share state, or a global generator, give right results all the same."""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from gym_tasks import hosted_as, play, served, world_of
from shail_protocol.episodes import LinearPolicies, Rollouts
from shail_protocol.errors import ShailError
from shail_simulator import Simulation
from shail_simulator.adapters import single_rollout, turns

PLANT = SimpleNamespace()


class Tank(gymnasium.Env):
    """Its level starts at random, and rises by the action."""

    observation_space, action_space = spaces.Box(0, 99, (1,), float), spaces.Discrete(2)

    def __init__(self):
        self.plant = SimpleNamespace()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.plant.level = self.draw()
        return np.array([self.plant.level]), {}

    def step(self, action):
        self.plant.level += action + self.draw() / 1e9
        time.sleep(0)  # Lets another thread in.
        return np.array([self.plant.level]), 0.0, False, False, self.info()

    def draw(self):
        return self.np_random.random()

    def info(self):
        return {}


class Shared(Tank):
    def __init__(self):
        self.plant = PLANT


class GlobalNumpy(Tank):
    def draw(self):
        return np.random.random()  # noqa: NPY002


class GlobalPython(Tank):
    def draw(self):
        return random.random()


class Unseeded(Tank):
    def draw(self):
        return random.Random().random()


class SharedLedger(Tank):
    def reset(self, **keywords):
        PLANT.cost = 0
        return super().reset(**keywords)

    def info(self):
        PLANT.cost += 1
        return {"cost": PLANT.cost}


class Clocked(Tank):
    def info(self):
        return {"took": time.perf_counter_ns()}


def tank(decide, signal, seed):
    PLANT.level = random.random()
    for _ in range(11):
        action = decide({"level": PLANT.level})
        PLANT.level += action


@pytest.fixture(autouse=True)
def quick_turns(monkeypatch):
    monkeypatch.setattr(single_rollout, "QUICK_SECONDS", 1)
    monkeypatch.setattr(turns, "SECONDS_TO_START", 0.05)
    monkeypatch.setattr(turns, "SECONDS_TO_RESUME", 0)


@contextmanager
def hosting(kind):
    if kind is not tank:
        with hosted_as(kind, max_episode_steps=10) as found:
            yield found
        return
    simulation = Simulation(
        tank, features={"level": float}, actions=[0, 1], max_batch=8, horizon=10
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "mine", SimpleNamespace(it=simulation))
        with served("mine:it") as found:
            yield found


def fill(client, environment, episodes, seed):
    found = play(client, environment, episodes([seed], "features"), lambda *_: np.ones(1))
    return found.columns["features"].ravel()


@pytest.mark.parametrize(
    ("kind", "options", "max_batch"),
    [
        (Tank, {}, 32),
        (Clocked, {}, 32),
        (Tank, {"max_batch": "1"}, 1),
        (Tank, {"max_batch": "100"}, 100),
        (Shared, {"max_batch": "100"}, 1),
        *((kind, {}, 1) for kind in (GlobalNumpy, GlobalPython, Unseeded, SharedLedger)),
    ],
)
def test_episodes_are_interleaved_only_where_that_changes_nothing(kind, options, max_batch):
    assert world_of(kind, options, max_episode_steps=10).environment.max_batch == max_batch


def test_an_environment_of_which_there_can_be_only_one_is_hosted():
    licences = [Tank()]
    assert world_of(lambda: licences.pop()).environment.max_batch == 1


@pytest.mark.parametrize("kind", [Shared, GlobalNumpy, GlobalPython, tank])
def test_calls_at_once_get_the_episodes_that_they_would_get_alone(kind):
    with hosting(kind) as (client, environment, episodes), ThreadPoolExecutor(4) as threads:

        def either_way(seed):
            if seed % 2 or not environment.rollout:
                return fill(client, environment, episodes, seed)
            policy = LinearPolicies(np.array([[[0.0, 0], [0, 1]]]), np.zeros(1, int))
            chunks = client.rollout(environment, episodes([seed], "features"), policy)
            return Rollouts.join(list(chunks)).columns["features"].ravel()

        assert environment.max_batch == 1
        alone = np.array([fill(client, environment, episodes, seed) for seed in range(8)])
        np.testing.assert_array_equal(list(threads.map(either_way, range(8))), alone)
    np.testing.assert_allclose(np.diff(alone), 1)
    assert len(set(alone[:, 0])) == 8


def side_by_side(client, environment, episodes):
    with client.play(environment) as left, client.play(environment) as right:
        rows = [[left.reset(episodes([0], "features")), right.reset(episodes([1], "features"))]]
        rows += [[left.step(np.ones(1)), right.step(np.ones(1))] for _ in range(10)]
    return np.array([[report.columns["features"].item() for report in row] for row in rows]).T


@pytest.mark.parametrize("kind", [Shared, GlobalNumpy, tank])
def test_one_client_may_step_two_streams_in_turn(kind):
    with hosting(kind) as found:
        np.testing.assert_array_equal(side_by_side(*found), [fill(*found, 0), fill(*found, 1)])


def test_an_episode_that_cannot_be_resumed_is_an_error_and_the_server_lives_on():
    with hosting(Unseeded) as found:
        with pytest.raises(ShailError, match="Let the seed fix each episode"):
            side_by_side(*found)
        np.testing.assert_allclose(np.diff(fill(*found, 0)), 1)

"""Logs in other units are refused, and those of teachers who only go far are not."""

import random

import gymnasium
import numpy as np
import pytest

import shail
from shail import Demonstrations, ShailError
from shail.simulation.units import require_same_units
from shail_simulator import Simulation
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server


def tank_days(decide, signal, seed):
    rng = random.Random(seed)
    level, spent = rng.uniform(30, 70), 0.0
    for _ in range(60):
        seen = {"level": level, "warmth": rng.uniform(18, 24), "spent": spent}
        level += 5 if decide(seen) == "fill" else -5
        spent += rng.uniform(1, 2)
        signal(full=level)


tank = Simulation(
    tank_days,
    features={"level": float, "warmth": float, "spent": float},
    actions=["drain", "fill"],
    signals=["full"],
    shaping="full",
    horizon=60,
)
TANK = f"{__name__}:tank"
TEACHERS = {
    "MountainCar-v0": lambda state: 2 * (state[1] >= 0),
    "Acrobot-v1": lambda state: 2 * (state[5] > 0),
    "CartPole-v1": lambda state: int(state[2] + state[3] / 2 > 0),
}


@pytest.fixture(scope="module")
def connect():
    running = start_server(find_builders([TANK, *(f"gym:{task}" for task in TEACHERS)], {}))
    yield lambda name: shail.connect(name, running.address)
    running.server.stop(0).wait()


def as_log(demos, feature=0, scale=1.0, offset=0.0):
    features = demos.features.copy()
    features[:, feature] = features[:, feature] * scale + offset
    return Demonstrations(features, demos.actions, demos.episodes)


def tank_log(sim, pairs=180):
    return sim.demonstrate(pairs, lambda features, legal: (features[:, 0] < 50) * 1)


@pytest.mark.parametrize(
    ("pairs", "feature", "scale", "offset", "message"),
    [
        (180, 0, 0.01, 0, r"level runs from 0\.\d+ to 0\.\d+, and .* gives it from \d\d"),
        (30, 0, 0.01, 0, "level runs"),
        (30, 0, 1000, 0, "level runs"),
        (180, 1, 1.8, 32, r"warmth runs from 64.* to 75.* from 18"),
        (180, 2, 100, 0, "spent runs from 0 to"),
    ],
    ids=["fractions", "a short log", "millilitres", "Fahrenheit", "cents"],
)
def test_other_units_are_refused_without_bounds(connect, pairs, feature, scale, offset, message):
    with connect(TANK) as sim:
        demos = tank_log(sim, pairs)
        assert require_same_units(sim, [as_log(demos)], 0) <= 64
        with pytest.raises(ShailError, match=f"{message}.*--any-units"):
            require_same_units(sim, [as_log(demos, feature, scale, offset)], 0)


def test_one_file_in_degrees_is_named_among_others(cartpole, tmp_path):
    cartpole.demonstrate(1000).save(tmp_path / "a.csv", cartpole.environment)
    degrees = as_log(cartpole.demonstrate(40, seed=1), feature=2, scale=180 / np.pi)
    degrees.save(tmp_path / "b.csv", cartpole.environment)
    with pytest.raises(ShailError, match=r"b\.csv, theta runs .* from -0\.4189 to 0\.4189"):
        require_same_units(cartpole, [shail.load_demonstrations(tmp_path, cartpole)], 0)


def test_short_files_are_judged_together(cartpole, tmp_path):
    for seed in range(3):
        short = as_log(cartpole.demonstrate(4, seed=seed), offset=100)
        assert require_same_units(cartpole, [short], 0) == 0
        short.save(tmp_path / f"{seed}.csv", cartpole.environment)
    with pytest.raises(ShailError, match=r"0\.csv, .*2\.csv, x runs"):
        require_same_units(cartpole, [shail.load_demonstrations(tmp_path, cartpole)], 0)


@pytest.mark.parametrize("pairs", [10, 1000])
def test_a_log_that_starts_as_the_simulator_does_costs_no_step(cartpole, pairs):
    assert require_same_units(cartpole, [as_log(cartpole.demonstrate(pairs, "e2")), None], 0) == 0


@pytest.mark.parametrize("task", TEACHERS)
def test_a_teacher_may_go_where_other_play_does_not(connect, task):
    env, states, actions, done = gymnasium.make(task), [], [], False
    state, _ = env.reset(seed=1)
    while not done:
        states.append(state)
        actions.append(TEACHERS[task](state))
        state, _, *endings, _ = env.step(actions[-1])
        done = any(endings)
    whole = Demonstrations(states, actions)
    shuffled = whole[np.random.default_rng(0).permutation(len(whole))]
    with connect(f"gym:{task}") as sim:
        for part in whole, whole[:10], whole[-30:], shuffled:
            assert require_same_units(sim, [part], 0) <= 64

"""shail in a script or a notebook: simulators with no module, teachers, progress and display."""

import io
import threading
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from PIL import Image

import shail
from shail import ShailError
from shail.simulation.teachers import Teacher
from shail_protocol.environment import Environment, Feature
from shail_simulator import Simulation

QUICK = {"method": "il", "policy": "linear", "eval_episodes": 2}


def lean(observation):
    return int(observation[2] + observation[3] > 0)


class Model:
    """Has `predict` as Stable-Baselines3's models do, and counts its steps if it is recurrent."""

    def __init__(self, is_recurrent=False):
        self.is_recurrent, self.states = is_recurrent, []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        self.states.append(state)
        return np.array(lean(observation)), (state or 0) + 1 if self.is_recurrent else None


@pytest.fixture(scope="module")
def sim():
    def make(limit=99):
        return gymnasium.make("CartPole-v1", max_episode_steps=limit)

    with shail.connect(make, options={"limit": 12}) as sim:
        yield sim


def test_a_local_function_is_hosted_with_its_options(sim):
    assert (sim.environment.name, sim.environment.horizon) == ("python:make", 12)


@pytest.mark.parametrize("teacher", [lean, Model()])
def test_a_teacher_is_recorded_in_a_simulator(sim, teacher):
    demos = shail.record(sim, teacher, 30)
    assert demos.actions.tolist() == list(map(lean, demos.features))
    assert np.bincount(demos.episodes).tolist() == [12, 12, 6]


def test_an_environment_is_played_in_this_process_with_the_models_state(sim):
    env, model = gymnasium.make("CartPole-v1", max_episode_steps=3), Model(is_recurrent=True)
    demos = shail.record(env, model, 5, seed=4)
    assert (model.states, demos.episodes.tolist()) == ([None, 1, 2, None, 1], [0, 0, 0, 1, 1])
    assert demos.features[0].tolist() == env.reset(seed=4)[0].tolist()
    with pytest.raises(ShailError, match="keeps a state"):
        shail.record(sim, model, 5)


def test_a_local_simulation_is_hosted_and_its_teacher_gets_names(monkeypatch):
    def day(decide, signal, seed):
        for hour, sky in enumerate(["sun", "rain", "sun"]):
            decide({"hour": hour, "sky": sky}, legal=["wait", "go"] if hour else ["wait"])

    def teacher(state, legal):
        return legal[-1] if state["sky"] == "sun" else "wait"

    monkeypatch.setenv("SHAIL_SIMULATOR", "127.0.0.1:0")
    features = {"hour": int, "sky": ["rain", "sun"]}
    site = Simulation(day, features=features, actions=["wait", "go"], signals=[], legal=True)
    assert shail.record(site, teacher, 3).actions.tolist() == [0, 0, 1]


def test_observations_are_rebuilt_as_gymnasium_has_them():
    features = (
        *(Feature(f"goal{at}", alias=f"obs{at}", path=("goal",)) for at in (0, 1)),
        Feature("cards", "CATEGORICAL", categories=("4", "5"), alias="obs2", path=("cards", "0")),
    )
    world, seen = (
        Environment("w", features=features, actions=("a", "b"), horizon=1, max_batch=1),
        [],
    )
    Teacher(seen.append, world)(np.array([[1.5, 2, 5]]), np.ones((1, 2), bool))
    assert (seen[0]["goal"].tolist(), seen[0]["cards"]) == ([1.5, 2], (5,))


def test_what_cannot_be_hosted_says_why():
    lock = threading.Lock()
    for given, message in (
        (SimpleNamespace(step=None), "Give a function that makes one"),
        (7, "got a int"),
        (lambda: lock, "cannot be sent.*lock"),
        (lambda: None, "gave a NoneType"),
    ):
        with pytest.raises(ShailError, match=message):
            shail.connect(given)
    with pytest.raises(ShailError, match="never sent"):
        shail.connect(lean, "127.0.0.1:0")


@pytest.mark.parametrize(("terminal", "progress"), [("1", True), ("1", False), ("0", True)])
def test_progress_shows_only_to_a_person_who_wants_it(sim, monkeypatch, capsys, terminal, progress):
    def slow(problem):
        threading.Event().wait(0.3)
        return problem.start

    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    monkeypatch.setenv("TERM", "xterm")
    shail.train(sim, shail.record(sim, lean, 20), **QUICK | {"method": slow}, progress=progress)
    assert ("searching" in capsys.readouterr().err) == (terminal == "1" and progress)


def test_a_run_displays_itself_and_an_episode(sim):
    run = shail.train(sim, shail.record(sim, lean, 20), "reward if obs0<obs1 else 0", **QUICK)
    page = run._repr_html_()
    assert "<th>score</th><td>12</td><td>12</td>" in page
    assert "obs0&lt;obs1" in page
    with Image.open(io.BytesIO(run.show(end=2).gif)) as film:
        assert film.n_frames > 1

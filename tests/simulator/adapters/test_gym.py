"""Gymnasium environments, hosted over gRPC and checked against plain Gymnasium."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import gymnasium
import numpy as np
import pytest
from msgspec import structs

import shail
from gym_tasks import Sticky, Walk
from shail.common.seeds import Series
from shail.simulation.actors import Policies, UserExpert
from shail.simulation.stepping import play_out
from shail_protocol.environment import Feature
from shail_protocol.episodes import TERMINATED, LinearPolicies, Rollouts
from shail_simulator.adapters.gym_vector import VectorWorld
from shail_simulator.adapters.seeding import short_seed
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

WALK = "gym:gym_tasks:Walk-v0"


@contextmanager
def serving(name, **options):
    running = start_server(find_builders([name], options))
    try:
        yield running.address
    finally:
        running.server.stop(0).wait()


@contextmanager
def hosted(name, **options):
    with serving(name, **options) as address, shail.connect(name, address) as sim:
        yield sim


def played(sim, function, seeds, columns):
    actor = UserExpert(function, sim.environment)
    return Rollouts.join(list(sim.roll_out(sim.episodes(seeds, columns), actor)))


def forward(features, legal):
    return np.ones(len(features))


@pytest.mark.parametrize(
    "name", ["CartPole-v1", "gym_tasks:Poles-v0", "Blackjack-v1", "FrozenLake-v1", "Taxi-v4"]
)
def test_hosted_episodes_are_plain_gymnasiums(name):
    seeds, env = Series(0, "test").take(6), gymnasium.make(name)
    with hosted(f"gym:{name}") as sim:
        found = played(sim, lambda _, legal: legal.argmax(axis=1), seeds, ["features", "reward"])
    rows, endings = [], []
    for seed, actions in zip(seeds, np.split(found.actions, found.first_steps[1:]), strict=True):
        rows.append(np.append(env.reset(seed=short_seed(int(seed)))[0], 0))
        for action in actions:
            observation, reward, terminated, truncated, _ = env.step(action)
            rows.append(np.append(observation, reward))
        assert terminated or truncated
        endings.append(terminated)
    np.testing.assert_array_equal(np.c_[found.columns["features"], found.columns["reward"]], rows)
    np.testing.assert_array_equal(found.endings == TERMINATED, endings)


@pytest.mark.parametrize(
    ("name", "used"), [("gym:CartPole-v1", False), ("gym:gym_tasks:Poles-v0", True)]
)
def test_a_vector_form_is_used_only_where_seeds_hold(name, used):
    assert isinstance(find_builders([name], {})[name]({}), VectorWorld) == used


@pytest.mark.parametrize("totals", [False, True])
@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize("name", ["gym:CartPole-v1", "gym:Taxi-v4"])
def test_rollout_gives_what_play_gives(name, sample, totals):
    with hosted(name) as sim, sim.play() as stream:
        env = sim.environment
        columns = env.signal_names + ([] if totals else list(env.observed))
        episodes = sim.episodes(Series(0, "test").take(4), columns)
        weights = np.random.default_rng(0).normal(size=(2, len(env.actions), len(env.features) + 1))
        linear = LinearPolicies(weights / 10, np.array([0, 1, 1, 0]), sample)
        rolled = Rollouts.join(list(sim.client.rollout(env, episodes, linear, totals)))
        plain = structs.replace(env, features=tuple(map(Feature, env.feature_names)))
        actor = Policies.linear(plain, linear.weights, linear.players, sample)
        stepped = play_out(stream, episodes, actor, totals, lambda steps: None)
    np.testing.assert_equal(vars(rolled), vars(stepped))


@pytest.mark.parametrize(
    ("name", "horizon", "count", "offered"),
    [("Sticky", 6000, 2, True), ("Wide", 100, 12, True), ("Wide", 400, 1, False)],
)
def test_rollout_is_offered_where_one_episode_fits_a_reply(name, horizon, count, offered):
    Sticky.free.set()
    with hosted(f"gym:gym_tasks:{name}-v0", max_episode_steps=str(horizon)) as sim:
        env = sim.environment
        assert env.rollout == offered
        weights = np.zeros((1, len(env.actions), len(env.features) + 1))
        actor = Policies.linear(env, weights, np.zeros(count, int))
        episodes = sim.episodes(Series(0, "test").take(count), ["features", "reward"])
        found = Rollouts.join(list(sim.roll_out(episodes, actor)))
    assert found.lengths.tolist() == [horizon] * count


def test_a_stuck_environment_holds_up_only_its_own_call():
    def always(action, count):
        policy = LinearPolicies(np.eye(3)[action][None, :, None] * [0, 1], np.zeros(count, int))
        episodes = sim.episodes(Series(0, "test").take(count), ["reward"])
        return Rollouts.join(list(sim.client.rollout(sim.environment, episodes, policy, True)))

    Sticky.free.set()
    with hosted("gym:gym_tasks:Sticky-v0") as sim, ThreadPoolExecutor() as threads:
        Sticky.free.clear()
        backwards = threads.submit(always, 0, 101)
        try:
            assert Sticky.stuck.wait(20)
            assert (always(2, 101).endings == TERMINATED).all()
        finally:
            Sticky.free.set()
        assert len(backwards.result()) == 101


def test_nested_observations_info_options_and_action_numbers():
    with hosted(WALK, goal="2", start="0") as sim:
        env = sim.environment
        assert env.signal_names == ["reward", "terminated", "to_go_steps", "info_reward"]
        assert (env.first_action, env.features[1].categories) == (-1, ("5", "6", "7"))
        found = played(sim, forward, Series(0, "test").take(1), ["features", *env.signal_names])
    assert found.columns["features"].tolist() == [[0, 5, 0, 1], [1, 6, 0, 1], [2, 7, 0, 1]]
    assert [found.columns[name].tolist() for name in env.signal_names] == [
        [0, -1, -1], [0, 0, 1], [0, 1, 0], [0, 7, 7]
    ]  # fmt: skip


def test_a_policy_speaks_the_environments_own_numbers():
    with hosted(WALK, max_episode_steps="20") as sim:
        demos = sim.demonstrate(9, forward)
        run = shail.train(sim, demos, updates_per_step=0, max_steps=500, eval_episodes=5)
    assert run.policy.predict([0, 5, 0, 1]) == 1
    assert run.summary.shaping_is_score
    with pytest.raises(shail.ShailError, match="category of rest0 '4'"):
        run.policy.predict([0, 4, 0, 1])


def test_an_exception_is_a_short_message_and_the_server_lives_on():
    with hosted(WALK, fails_at="-300") as sim:
        with pytest.raises(
            shail.ShailError, match=r"RuntimeError at gym_tasks.py.*fell off"
        ) as error:
            sim.demonstrate(900, lambda features, legal: -forward(features, legal))
        assert len(str(error.value)) < 1500
        assert len(sim.demonstrate(5, forward)) == 5


def test_a_client_cannot_name_a_module_or_set_text(tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    with serving(WALK, goal="2") as address:
        for name, options, message in (
            ("gym:trap:Trap-v0", {}, "Unknown environment"),
            (WALK, {"fails_at": 1}, "Unknown option"),
            (WALK, {"goal": "trap:x"}, "text can be set only"),
        ):
            with pytest.raises(shail.ShailError, match=message):
                shail.connect(name, address, options=options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gym:CartPol-v1", {}, "CartPole"),
        (WALK, {"gaol": "3"}, "no option 'gaol'"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(shail.ShailError, match=message):
        find_builders([name], options)[name]({})


@pytest.mark.parametrize(
    "read", [lambda given: given.pop("start"), lambda given: {"start": 0, **given}["start"]]
)
def test_a_reset_may_unpack_or_pop_its_options(read, monkeypatch):
    def reset(self, *, seed=None, options=None):
        self.place = read(options)
        return self._observe(), {}

    monkeypatch.setattr(Walk, "reset", reset)
    with hosted(WALK, start="3") as sim:
        assert sim.demonstrate(2, forward).features[:, 0].tolist() == [3, 3]


def test_frames_come_on_request(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    name, options = "gym:CartPole-v1", {"render_mode": "rgb_array"}
    with serving(name) as address, shail.connect(name, address, options=options) as sim:
        frames = played(sim, forward, Series(0, "test").take(1), ["frame"]).columns["frame"]
    assert frames.shape[1:] == (200, 300, 3)
    assert (frames[0] != frames[-1]).any()


def test_ten_pairs_teach_cartpole():
    with hosted("gym:CartPole-v1") as sim:
        demos = sim.demonstrate(10, lambda features, _: features @ [0.1, 0.4, 3, 1] > 0)
        policy = shail.train(sim, demos, eval_episodes=0).policy
    env, steps = gymnasium.make("CartPole-v1"), 0
    for seed in range(10):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, _, terminated, truncated, _ = env.step(policy.predict(observation))
            steps, over = steps + 1, terminated or truncated
    assert steps / 10 > 475

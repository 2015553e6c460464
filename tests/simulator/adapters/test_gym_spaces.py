"""Every kind of Gymnasium space, hosted over gRPC."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from gym_tasks import hosted_as, play
from shail_protocol import acting
from shail_protocol.episodes import LinearPolicies, Rollouts
from shail_protocol.errors import ShailError

STICK = spaces.Box(np.float32([-1, 0.1]), np.float32([0.3, np.inf]))
ACTIONS = [
    (spaces.Discrete(3, start=4), "action"),
    (spaces.Box(-2, 2, (1,)), "action"),
    (spaces.Box(-2, 2, ()), "action"),
    (spaces.Box(-np.inf, np.inf, (2, 2), np.float64), "action0 action1 action2 action3"),
    (spaces.Box(0, 255, (2,), np.uint8), "action0 action1"),
    (spaces.MultiDiscrete([3, 2], start=[-1, 5]), "action0 action1"),
    (spaces.MultiDiscrete([3]), "action"),
    (spaces.MultiBinary(2), "action0 action1"),
    (spaces.Tuple((spaces.Discrete(2), STICK)), "action0 action1 action2"),
    (
        spaces.Dict(stick=STICK, step=spaces.Dict({"a b": spaces.Discrete(2)}), obs0=STICK),
        "stick0 stick1 step_a_b obs00 obs01",
    ),
    (spaces.Dict(legal=spaces.Box(0, 9, (), int)), "action_legal"),
]


class Echo(gymnasium.Env):
    """Takes only what its space contains, and keeps it."""

    def __init__(self, action_space=None, observation_space=None):
        self.action_space = action_space or spaces.Discrete(2)
        self.observation_space = observation_space or spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        sent = spaces.flatten(self.action_space, action)
        return self.observation_space.sample(), float(sent.sum()), False, False, {}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize(("space", "names"), ACTIONS)
def test_actions_of_any_space_arrive_through_play_and_rollout(space, names, sample, monkeypatch):
    # A busy machine must not make these steps seem too slow for Rollout.
    monkeypatch.setattr("shail_simulator.adapters.single_rollout.QUICK_SECONDS", 1)
    rng, seeds = np.random.default_rng(0), np.arange(2, dtype=np.uint64)
    with hosted_as(lambda: Echo(space), max_episode_steps=5) as (client, environment, episodes):
        actions = environment.action_space
        assert actions.names == names.split()
        weights, spreads = 3 * rng.normal(size=(1, actions.width, 3)), np.ones(len(actions.numbers))
        sizes = (2, 4), (4, actions.width)
        layers = tuple((rng.normal(size=size), rng.normal(size=size[1])) for size in sizes)

        def act(columns, running, time):
            features = columns["features"].astype(float)
            outputs = features @ weights[0, :, :2].T + weights[0, :, 2]
            outputs += acting.perceptron(layers, features)
            noise = acting.draw_noise(actions, seeds[running], time) if sample else None
            return acting.choose(actions, outputs, None, noise, spreads)

        wanted = episodes(seeds, "features", "reward")
        stepped = play(client, environment, wanted, act)
        policies = LinearPolicies(weights, np.zeros(2, int), sample, spreads, layers)
        rolled = Rollouts.join(list(client.rollout(environment, wanted, policies)))
    np.testing.assert_allclose(rolled.actions, stepped.actions, rtol=1e-9)
    np.testing.assert_allclose(rolled.columns["reward"], stepped.columns["reward"], rtol=1e-6)
    sent = [spaces.flatten(space, actions.native(codes)).sum() for codes in stepped.actions]
    np.testing.assert_allclose(stepped.columns["reward"][stepped.rows_before + 1], sent)


def test_a_dicts_keys_name_the_features_and_text_is_left_out():
    space = spaces.Dict(
        pos=spaces.Box(-1, 1, (2,)),
        mission=spaces.Text(5),
        reward=spaces.Discrete(200, start=56, dtype=np.uint8),
        arm=spaces.Dict(grip=spaces.MultiBinary(1)),
    )
    with hosted_as(lambda: Echo(None, space), max_episode_steps=1) as (_, environment, _):
        assert [(f.name, f.alias, f.path) for f in environment.features] == [
            ("pos0", "obs0", ("pos",)),
            ("pos1", "obs1", ("pos",)),
            ("obs_reward", "obs2", ("reward",)),
            ("arm_grip", "obs3", ("arm", "grip")),
        ]
    assert environment.features[2].categories == tuple(map(str, range(56, 256)))
    assert environment.left_out == ("mission",)


@pytest.mark.parametrize(
    ("actions", "observations", "words"),
    [
        (spaces.Text(3), None, "Actions of the kind Text"),
        (spaces.Box(0, 1, (1001,)), None, "limit of 1,000"),
        (spaces.Discrete(10**12), None, "whole quantity"),
        (None, spaces.Dict(mission=spaces.Text(3)), "no fixed list of numbers"),
    ],
)
def test_other_spaces_are_refused(actions, observations, words):
    with pytest.raises(ShailError, match=words), hosted_as(lambda: Echo(actions, observations)):
        pass

"""What is hosted is what `gymnasium.make` gives: wrappers, time limits, masks and options."""

import time
from functools import partial
from itertools import count

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.registration import WrapperSpec, load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gym_tasks import hosted_as, play, world_of
from shail_protocol.episodes import TERMINATED, TRUNCATED, LinearPolicies, Rollouts
from shail_protocol.errors import ShailError
from shail_simulator.adapters import single_rollout
from shail_simulator.adapters.gym_vector import VectorWorld
from shail_simulator.adapters.seeding import short_seed


class Corridor(gymnasium.Env):
    """A step back returns to the start, so random play never reaches a far goal."""

    observation_space, action_space = spaces.Box(0, 10**6, (1,)), spaces.Discrete(2)

    def __init__(self, length=4):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = (options or {}).get("start", 0)
        self.goal = self.length + int(self.np_random.integers(5))
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = self.x + 1 if action else 0
        return np.float32([self.x]), self.np_random.random(), self.x >= self.goal, False, {}


class Overtime(gymnasium.Wrapper):
    """Plays one more step after a time limit beneath it."""

    def reset(self, **keywords):
        self.late = False
        return super().reset(**keywords)

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        over, self.late = self.late, truncated
        return observation, reward, terminated, over, info


def wrapper(kind, **keywords):
    return WrapperSpec(kind.__name__, f"{kind.__module__}:{kind.__name__}", keywords)


TIMED = wrapper(wrappers.TimeAwareObservation)
WRAPPERS = st.sampled_from(
    [
        wrapper(wrappers.TimeLimit, max_episode_steps=3),
        wrapper(wrappers.TimeLimit, max_episode_steps=7),
        wrapper(wrappers.FrameStackObservation, stack_size=2),
        wrapper(wrappers.DelayObservation, delay=1),
        wrapper(wrappers.MaxAndSkipObservation, skip=2),
        wrapper(wrappers.StickyAction, repeat_action_probability=0.4),
        wrapper(wrappers.ClipReward, max_reward=0.5),
        wrapper(Overtime),
    ]
)


class Sealed(gymnasium.Wrapper):
    """Or else Gymnasium takes an entry point's wrappers for the first of the registered ones."""

    spec = property(lambda self: self.unwrapped.spec)


def wrapped(stack):
    env = Corridor()
    for spec in stack:
        env = load_env_creator(spec.entry_point)(env, **spec.kwargs)
    return Sealed(env) if stack else env


def forward(environment, episodes):
    weights = np.zeros((1, 2, len(environment.features) + 1))
    weights[0, 1, -1] = 1
    return LinearPolicies(weights, np.zeros(episodes, int))


def assert_plain_gymnasium_agrees(found, seeds):
    rows, endings = [], []
    for seed in seeds:
        env, over = gymnasium.make("Mine-v0", disable_env_checker=True), False
        rows.append(np.append(env.reset(seed=short_seed(seed))[0], 0))
        while not over:
            observation, reward, terminated, truncated, _ = env.step(1)
            rows.append(np.append(observation, reward))
            over = terminated or truncated
        endings.append(TERMINATED if terminated else TRUNCATED)
    np.testing.assert_array_equal(np.c_[found.columns["features"], found.columns["reward"]], rows)
    assert found.endings.tolist() == endings


@pytest.fixture(scope="module", autouse=True)
def rollout_on_any_machine():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(single_rollout, "QUICK_SECONDS", 1)
        yield


@settings(max_examples=20)
@given(
    inner=st.lists(WRAPPERS, max_size=2),
    limit=st.sampled_from([None, 5, 12]),
    outer=st.lists(WRAPPERS, max_size=2),
    has_vector=st.booleans(),
)
@example(inner=[], limit=6, outer=[wrapper(wrappers.RecordEpisodeStatistics)], has_vector=False)
@example(inner=[], limit=6, outer=[], has_vector=True)
@example(inner=[], limit=5, outer=[TIMED], has_vector=True)
@example(inner=[], limit=5, outer=[wrapper(Overtime)], has_vector=False)
def test_every_path_plays_what_make_gives(inner, limit, outer, has_vector):
    def vector(num_envs, **_):
        return SyncVectorEnv([lambda: gymnasium.make("Mine-v0")] * num_envs)

    seeds = list(range(5))
    with hosted_as(
        partial(wrapped, inner),
        max_episode_steps=limit,
        additional_wrappers=tuple(outer),
        vector_entry_point=vector if has_vector else None,
    ) as (client, environment, episodes):
        assert environment.max_batch > 1
        wanted = episodes(seeds, "features", "reward")
        found = play(client, environment, wanted, lambda _, running, __: np.ones(len(running)))
        assert_plain_gymnasium_agrees(found, seeds)
        assert environment.rollout != bool(has_vector and limit and not inner + outer)
        if environment.rollout:
            chunks = client.rollout(environment, wanted, forward(environment, 5))
            assert_plain_gymnasium_agrees(Rollouts.join(list(chunks)), seeds)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_form_that_would_lose_the_last_state_is_not_used(mode):
    def vector(num_envs, **_):
        return SyncVectorEnv([partial(Corridor, 30)] * num_envs, autoreset_mode=mode)

    world = world_of(partial(Corridor, 30), max_episode_steps=99, vector_entry_point=vector)
    assert isinstance(world, VectorWorld) == (mode == AutoresetMode.NEXT_STEP)


@pytest.mark.parametrize(
    ("make", "registered", "options", "horizon"),
    [
        (Corridor, None, {}, None),
        (Corridor, 9, {}, 9),
        (Corridor, 9, {"max_episode_steps": "20"}, 20),
        (Corridor, 9, {"max_episode_steps": "-1"}, None),
        (lambda: wrappers.TimeLimit(Corridor(), 7), None, {}, 7),
        (lambda: wrappers.TimeLimit(Corridor(), 7), 9, {}, 7),
    ],
)
def test_the_horizon_is_a_time_limit_that_the_user_gave(make, registered, options, horizon):
    found = world_of(make, options, max_episode_steps=registered).environment
    assert (found.horizon, found.open_ended) == (horizon or 100_000, not horizon)


def test_an_episode_with_no_time_limit_is_played_to_its_end():
    with hosted_as(partial(Corridor, 1200)) as (client, environment, episodes):
        chunks = client.rollout(
            environment, episodes(range(6), "features"), forward(environment, 6)
        )
        found = Rollouts.join(list(chunks))
    assert found.endings.tolist() == [TERMINATED] * 6
    assert found.lengths.min() >= 1200


def test_an_episode_too_long_for_a_reply_is_left_to_play(monkeypatch):
    monkeypatch.setattr(single_rollout, "MESSAGE_BYTES", 800)
    with hosted_as(partial(Corridor, 60)) as (client, environment, episodes):
        wanted, policy = episodes([0], "reward"), forward(environment, 1)
        [totals] = client.rollout(environment, wanted, policy, totals=True)
        with pytest.raises(ShailError, match="Use Play"):
            list(client.rollout(environment, wanted, policy))
    assert totals.endings.item() == TERMINATED


class Centred(gymnasium.ObservationWrapper):
    mean = 0.0

    def observation(self, observation):
        self.mean += (observation - self.mean) / 100
        return observation - self.mean


@pytest.mark.parametrize("kind", [wrappers.NormalizeObservation, wrappers.NormalizeReward, Centred])
def test_a_wrapper_that_remembers_earlier_episodes_is_refused(kind):
    with pytest.raises(ShailError, match=f"wrapped in {kind.__name__}.*Remove it"):
        world_of(lambda: wrappers.ClipReward(kind(Corridor()), 0, 9), max_episode_steps=50)


def test_frozen_statistics_are_taken():
    def make():
        env = wrappers.NormalizeObservation(Corridor())
        env.update_running_mean = False
        return env

    assert world_of(make).environment.max_batch > 1


def test_the_trial_is_short_and_no_clock_changes_what_it_finds(monkeypatch):
    steps = []

    class Counted(Corridor):
        def step(self, action):
            steps.append(action)
            self.age += 1
            return *super().step(action)[:4], {f"at{self.age}": 1}

        def reset(self, **keywords):
            self.age = 0
            return super().reset(**keywords)

    quick = world_of(partial(Counted, 99)).environment
    assert len(steps) <= 100
    steps.clear()
    monkeypatch.setattr(time, "perf_counter", partial(next, count(0, 60)))
    world = world_of(partial(Counted, 99))
    slow = world.environment
    assert world.seconds_a_step == 120, "To make one and reset it."
    assert (quick.rollout, slow.rollout) == (True, False)
    assert (quick.max_batch, quick.signals) == (slow.max_batch, slow.signals)
    assert len(slow.signals) == 27


def test_an_option_names_a_signal_that_the_trial_would_miss():
    class Prized(Corridor):
        def step(self, action):
            *result, _ = super().step(action)
            return *result, {"end": {"prize": 3}} if result[2] else {}

    with hosted_as(partial(Prized, 30), {"info_keys": "end.prize"}) as (client, found, episodes):
        [totals] = client.rollout(found, episodes([0], "end_prize"), forward(found, 1), True)
    assert totals.columns["end_prize"].item() == 3


class Shelf(gymnasium.Env):
    """The item whose number is observed is sold out. `tell` puts the mask where it is kept."""

    observation_space = spaces.Dict(out=spaces.Discrete(3))
    action_space = spaces.Discrete(3, start=1)

    def __init__(self, tell):
        self.tell = tell

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._stock()

    def step(self, action):
        assert action - 1 != self.out
        observation, info = self._stock()
        return observation, 0.0, False, False, info

    def _stock(self):
        self.out = int(self.np_random.integers(3))
        observation, info = {"out": self.out}, {}
        self.tell(self, observation, info, np.arange(3) != self.out)
        return observation, info


class Told(Shelf):
    def action_masks(self):
        return [item != self.out for item in range(3)]


@pytest.mark.parametrize(
    "make",
    [
        partial(Shelf, lambda _, seen, info, mask: info.update(action_mask=mask.astype(np.int8))),
        partial(Shelf, lambda _, seen, info, mask: info.update(action_masks=mask.tolist())),
        partial(Shelf, lambda _, seen, info, mask: info.update(legal_actions=mask.astype(int))),
        partial(Shelf, lambda _, seen, info, m: info.update(legal_actions=np.flatnonzero(m) + 1)),
        partial(Shelf, lambda _, seen, info, mask: seen.update(action_mask=mask)),
        lambda: wrappers.ClipReward(Told(lambda *_: None), 0, 1),
    ],
)
def test_masks_are_found_where_they_are_kept(make):
    with hosted_as(make, max_episode_steps=20) as (client, environment, episodes):
        policy = LinearPolicies(np.zeros((1, 3, 2)), np.zeros(1, int), sample=True)
        [found] = client.rollout(environment, episodes([0], "features", "legal"), policy)
    expected = np.arange(3) != found.columns["features"]
    np.testing.assert_array_equal(found.columns["legal"][:-1], expected[:-1])


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([3, 2]), np.array([0, 1, 0, 1, 0])),
        (spaces.MultiDiscrete([3, 2]), (np.array([0, 1, 0]), np.array([1, 0]))),
        (
            spaces.Dict(z=spaces.Discrete(3), x=spaces.Box(0, 1), a=spaces.Discrete(2)),
            {"a": [1, 0], "x": None, "z": [0, 1, 0]},
        ),
    ],
)
def test_a_mask_may_come_in_parts(space, mask):
    class Pad(Corridor):
        action_space = space

        def action_masks(self):
            return mask

        def step(self, action):
            return super().step(1)

    with hosted_as(Pad) as (client, environment, episodes), client.play(environment) as stream:
        assert stream.reset(episodes([0], "legal")).columns["legal"].tolist() == [[0, 1, 0, 1, 0]]


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(ShailError, match=r"action_mask holds 2 values.*each of its 3 choices"):
        world_of(partial(Shelf, lambda _, seen, info, mask: info.update(action_mask=mask[:2])))


class Swallows(Corridor):
    def __init__(self, level: NotImported = None, **kwargs):  # noqa: F821
        super().__init__(30)


def test_an_option_can_be_sent_to_reset_past_a_constructor_that_takes_any():
    with (
        hosted_as(Swallows, {"reset.start": "7"}) as (client, environment, episodes),
        client.play(environment) as stream,
    ):
        assert stream.reset(episodes([0], "features")).columns["features"].item() == 7
    with pytest.raises(ShailError, match="no option 'strat'"):
        world_of(Swallows, {"reset.strat": "7"})


def test_a_description_holds_none_of_the_operators_values():
    with hosted_as(Swallows, {"api_key": "hunter2", "level": "31337"}) as (_, environment, _):
        assert [option.name for option in environment.options] == ["api_key", "level"]
    assert "hunter2" not in repr(environment)
    assert "31337" not in repr(environment)

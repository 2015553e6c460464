"""The built-in domains, through real gRPC."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

import shail
from shail.common.seeds import Series
from shail.simulation.actors import Policies, SimulatedExpert
from shail.simulation.stepping import play_out
from shail_protocol.acting import choose_actions, draw
from shail_protocol.arrays import pack, unpack
from shail_protocol.episodes import RUNNING, TERMINATED, Rollouts
from shail_simulator.domain import DATA
from shail_simulator.domains import DOMAINS
from shail_simulator.domains import cartpole as physics
from shail_simulator.domains.handwriting import RARE
from shail_simulator.train_experts import cross_entropy, mean_scores

NAMES = "driving", "cartpole", "handwriting"


def rolled(sim, actor, seeds, columns, totals=False, **options):
    return Rollouts.join(list(sim.roll_out(sim.episodes(seeds, columns, **options), actor, totals)))


def random_policies(sim, count, episodes, sample, seed=0):
    rng, env = np.random.default_rng(seed), sim.environment
    weights = rng.normal(size=(count, len(env.actions), len(env.features) + 1))
    return Policies.linear(env, weights, rng.integers(count, size=episodes), sample)


def assert_same(one, other):
    np.testing.assert_array_equal(one.lengths, other.lengths)
    np.testing.assert_array_equal(one.endings, other.endings)
    np.testing.assert_array_equal(one.actions, other.actions)
    for name, column in one.columns.items():
        np.testing.assert_array_equal(column, other.columns[name], name)


@pytest.mark.parametrize("totals", [False, True])
@pytest.mark.parametrize("actor", ["greedy", "sampled", "expert"])
@pytest.mark.parametrize("name", NAMES)
def test_rollout_gives_what_play_gives(request, name, actor, totals):
    sim, seeds = request.getfixturevalue(name), Series(0, "test").take(40)
    env = sim.environment
    columns = env.signal_names + ([] if totals else ["features", "advice", *env.extras])
    episodes = replace(sim.episodes(seeds, columns), expert="e1", horizon=min(env.horizon, 60))
    player = random_policies(sim, 5, len(seeds), actor == "sampled")
    player = SimulatedExpert("e1") if actor == "expert" else player

    with sim.play() as stream:
        played = play_out(stream, episodes, player, totals, lambda steps: None)
    assert_same(Rollouts.join(list(sim.roll_out(episodes, player, totals))), played)


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_fixes_the_episode_whatever_the_batch(request, name):
    sim, seeds = request.getfixturevalue(name), Series(1, "test").take(700)
    policies = random_policies(sim, 7, len(seeds), sample=True)
    together = rolled(sim, policies, seeds, ["features"])
    parts = [slice(0, 1), slice(1, 334), slice(334, 700)]
    apart = [rolled(sim, policies[part], seeds[part], ["features"]) for part in parts]
    assert_same(together, Rollouts.join(apart))
    others = rolled(sim, policies, seeds + np.uint64(1000), ["features"])
    assert not np.array_equal(others.actions[:500], together.actions[:500])


def test_draws_are_splitmix64():
    # The generator's published first outputs for the seed 1234567.
    outputs = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    found = [draw(np.array([1234567], np.uint64), index)[0] for index in range(3)]
    assert found == [(output >> 11) / 2**53 for output in outputs]


def test_one_row_of_logits_acts_as_it_does_in_a_batch():
    logits = np.log([[0.2, 0.7, 0.1]] * 4)
    legal, draws = np.array([[1, 1, 1], [1, 0, 1]] * 2, bool), np.array([0.19, 0.66, 0.91, 0.67])
    assert choose_actions(logits, legal).tolist() == [1, 0, 1, 0]
    assert choose_actions(logits, legal, draws).tolist() == [0, 0, 2, 2]
    assert list(map(choose_actions, logits, legal, draws, strict=True)) == [0, 0, 2, 2]


def test_flags_travel_as_bytes_and_other_types_are_refused():
    flags = np.array([[True, False], [True, True]]).T
    assert unpack(pack(flags), "flags", (2, 2)).tolist() == [[1, 1], [0, 1]]
    with pytest.raises(shail.ShailError, match="no type for complex128"):
        pack(np.zeros(1, complex))


@pytest.mark.parametrize("scale", [0.01, 3, 1e6])
@pytest.mark.parametrize("name", NAMES)
def test_compiled_sampling_is_the_protocols_at_any_temperature(request, name, scale):
    sim, seeds = request.getfixturevalue(name), Series(2, "test").take(70)
    policies = random_policies(sim, 1, len(seeds), sample=True)
    weights = scale * policies.weights[0]
    found = rolled(sim, replace(policies, weights=weights[None]), seeds, ["features"])
    logits = found.columns["features"][found.rows_before] @ weights[:, :-1].T + weights[:, -1]
    times = np.arange(found.steps) - found.first_steps[found.episode_of_step]
    draws = draw(seeds[found.episode_of_step], times)
    passed = softmax(logits, axis=1).cumsum(axis=1) > draws[:, None]
    np.testing.assert_array_equal(found.actions, passed.argmax(axis=1))


def test_sampled_actions_follow_the_softmax(driving):
    weights = np.zeros((1, 3, 71))
    weights[0, :, -1] = np.log([0.2, 0.7, 0.1])
    policies = Policies.linear(driving.environment, weights, np.zeros(200, int), True)
    actions = rolled(driving, policies, Series(0, "test").take(200), []).actions
    np.testing.assert_allclose(np.bincount(actions) / len(actions), [0.2, 0.7, 0.1], atol=0.01)


@given(st.integers(0, 2**64 - 1), st.randoms())
def test_cartpole_follows_gymnasium_step_for_step(seed, random):
    seeds = np.array([seed], np.uint64)
    state, truth = physics.start(seeds, False), gymnasium.make("CartPole-v1").unwrapped
    truth.reset(seed=0)
    truth.state = state[physics.X : physics.X + 4, 0].copy()
    assert np.abs(truth.state).max() <= 0.05
    for time in range(100):
        action = int(truth.state @ [0, 0.2, 3, 1] > 0) if random.random() < 0.6 else time % 2
        observation, _, fell, _, _ = truth.step(action)
        physics.step(state, np.array([action]), seeds, time, 500, 1)
        np.testing.assert_allclose(state[physics.X : physics.X + 4, 0], truth.state, atol=1e-10)
        np.testing.assert_allclose(state[physics.FEATURES :, 0], observation, atol=1e-6)
        assert state[physics.STEPS_LOST, 0] == (500 - time) * fell
        assert state[physics.BALANCED, 0] == (not fell)
        if fell:
            break


def test_an_end_on_the_last_allowed_step_is_a_termination(cartpole):
    seeds, push = Series(0, "test").take(1), np.zeros(1, int)
    with cartpole.play() as stream:
        stream.reset(cartpole.episodes(seeds, []))
        length = next(t for t in range(1, 99) if stream.step(push).endings[0] != RUNNING)
        stream.reset(replace(cartpole.episodes(seeds, []), horizon=length))
        assert [stream.step(push).endings[0] for _ in range(length)][-1] == TERMINATED


def test_staying_in_lane_collides_at_least_three_times(driving):
    weights = np.zeros((1, 3, 71))
    weights[0, 1, -1] = 1
    stay = Policies.linear(driving.environment, weights, np.zeros(300, int))
    colliding = rolled(driving, stay, Series(0, "test").take(300), ["collision"]).columns[
        "collision"
    ]
    assert (np.diff(colliding.reshape(300, -1).astype(int)) == 1).sum(axis=1).mean() >= 3


def test_driving_signals_agree_with_the_scene_and_other_cars_never_touch(driving):
    policies, seeds = random_policies(driving, 3, 60, True), Series(0, "test").take(60)
    found = rolled(driving, policies, seeds, ["scene", "collision", "shoulder"]).columns
    track, positions, large = np.split(found["scene"], [1, 10], axis=1)
    halves = 2 + 2 * large
    overlaps = (np.abs(positions) < 2 + halves) & (track == 1 + np.arange(9) // 3)
    np.testing.assert_array_equal(found["collision"], overlaps.any(axis=1))
    np.testing.assert_array_equal(found["shoulder"], np.isin(track[:, 0], [0, 4]))
    positions, halves = positions.reshape(-1, 3, 3), halves.reshape(-1, 3, 3)
    gaps = np.diff(positions) - halves[..., 1:] - halves[..., :-1]
    assert gaps[positions[..., 1:] < 52].min() > 0


def test_driving_flags_one_track_and_one_time_on_each_side(driving):
    policies, seeds = random_policies(driving, 3, 60, True), Series(0, "test").take(60)
    found = rolled(driving, policies, seeds, ["scene", "features"]).columns
    track, positions, large = np.split(found["scene"], [1, 10], axis=1)
    np.testing.assert_array_equal(found["features"][:, :5], track == np.arange(5))
    times = found["features"][:, 10:].reshape(-1, 3, 20)
    assert (times.sum(axis=2) == 1).all()
    gaps = np.abs(positions) - 4 - 2 * large
    for side in range(3):
        there = track + side - 1 == 1 + np.arange(9) // 3
        np.testing.assert_array_equal(times[:, side, 0], (there & (gaps < 0)).any(axis=1))
        assert times[~there.any(axis=1), side, -1].all()


def test_the_driving_experts_do_what_they_are_said_to(driving):
    def habits(expert):
        shown = driving.demonstrate(40_000, expert).features.T
        flags = dict(zip(driving.environment.feature_names, shown, strict=True))
        behind = [
            flags["is_tailgating"] @ flags[f"{size}_car_ahead"] for size in ("small", "large")
        ]
        assert flags["is_colliding"].mean() < 0.002
        return flags["in_right_lane"].mean(), *(np.array(behind) / 40_000)

    right_lane, small, large = habits("e1")
    assert right_lane > 0.6
    assert small + large < 0.03
    _, small, large = habits("e2")
    assert small > 0.08
    assert small > 5 * large


@pytest.mark.parametrize(("expert", "goal", "near"), [("e1", 0, 1), ("e2", -1, 0.25)])
def test_the_cartpole_experts_balance_where_they_are_said_to(cartpole, expert, goal, near):
    found = rolled(cartpole, SimulatedExpert(expert), Series(0, "test").take(200), ["features"])
    assert found.lengths.mean() > 490
    assert np.mean(np.abs(found.columns["features"][:, 0] - goal) <= near) > 0.85


def test_an_expert_can_be_trained_again():
    world, seeds = DOMAINS["cartpole"]({}), Series(0, "test").take(200)
    weights = cross_entropy(world, "score_e1", np.random.default_rng(5))
    assert mean_scores(world, "score_e1", weights[None], seeds)[0] > 490


def test_handwriting_demonstrates_all_of_fold_0_once_and_tests_on_the_rest(handwriting):
    with np.load(DATA / "letters.npz") as data:
        letters = np.column_stack([np.unpackbits(data["bits"], axis=1), data["labels"]])
        in_fold_0 = np.repeat(data["folds"] == 0, data["lengths"])
    for test, expected in (False, letters[in_fold_0]), (True, letters[~in_fold_0]):
        demos = handwriting.demonstrate(len(expected), seed=3, test=test)
        shown = np.column_stack([demos.features[:, :128], demos.actions]).astype(np.uint8)
        assert sorted(map(bytes, shown)) == sorted(map(bytes, expected.astype(np.uint8)))
    with pytest.raises(shail.ShailError, match="only 4617 pairs"):
        handwriting.demonstrate(4618)


def test_handwriting_context_is_the_policys_own_answers(address):
    with shail.connect("handwriting", address, options={"context": 2}) as sim:
        policies, seeds = random_policies(sim, 1, 30, True), Series(0, "test").take(30)
        found = rolled(sim, policies, seeds, ["features", "rare_bigram"])
    later = np.flatnonzero(np.diff(found.episode_of_step, prepend=-1) == 0)
    rows, answers, previous = (
        found.rows_before[later] + 1,
        found.actions[later],
        found.actions[later - 1],
    )
    context = found.columns["features"][rows, 128:].reshape(-1, 2, 26)
    np.testing.assert_array_equal(context, np.eye(26)[np.column_stack([answers, previous])])
    np.testing.assert_array_equal(found.columns["rare_bigram"][rows], RARE[previous, answers])
    assert RARE.sum() == 213


def test_density_and_horizon_reach_the_simulator(address):
    def cars_ahead(**options):
        with shail.connect("driving", address, options=options, horizon=50) as sim:
            demos = sim.demonstrate(5000)
        assert np.bincount(demos.episodes).max() == 50
        return demos.features[:, 8:10].sum()

    assert cars_ahead(density=3) > 2 * cars_ahead(density=0.2)
    with pytest.raises(shail.ShailError, match=r"density has a wrong value.*from 0.1 to 10"):
        cars_ahead(density="nan")
    with pytest.raises(shail.ShailError, match="Did you mean 'density'"):
        cars_ahead(densty=1)

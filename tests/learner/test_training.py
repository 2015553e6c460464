"""What the default solver promises."""

from contextlib import contextmanager

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import permutation_test

import shail
from shail.common.seeds import generator
from shail.data.timing import retimed
from shail.runs.interrupts import Interrupted
from shail_protocol.actions import ActionSpace


def quick(sim, demos, *shaping, **options):
    light = {"eval_episodes": 0, "policy": "linear", "updates_per_step": 0}
    return shail.train(sim, demos, *shaping, **light | options)


def assert_feasible(run):
    """By the saved policy's own probabilities, not by what training believed."""
    demos, summary = run.demonstrations, run.summary
    chances = run.policy.predict_proba(demos.features)[np.arange(len(demos)), demos.actions]
    assert np.log(chances).sum() >= summary.floor
    assert np.log(chances).sum() == pytest.approx(summary.log_likelihood, abs=1e-6 * len(demos))
    assert summary.feasible


@contextmanager
def play_only(sim):
    environment = sim.environment
    sim.environment = msgspec.structs.replace(environment, rollout=False)
    try:
        yield sim
    finally:
        sim.environment = environment


@pytest.mark.parametrize(("name", "ours", "theirs"), [("driving", 20, 200), ("cartpole", 10, 10)])
def test_shail_beats_cloning(request, name, ours, theirs):
    sim = request.getfixturevalue(name)

    def scores(method, pairs):
        runs = [
            quick(sim, sim.demonstrate(pairs, seed=k), method=method, seed=k, eval_episodes=100)
            for k in range(900, 905)
        ]
        return [run.summary.results["policy"].score for run in runs]

    samples = scores("shail", ours), scores("il", theirs)
    test = permutation_test(samples, lambda a, b: np.mean(a) - np.mean(b), alternative="greater")
    assert test.pvalue < 0.01


STATE = [0.01, 0.2, -0.02, 0.3]


@pytest.mark.parametrize("features", ["linear", "poly2", "rbf"])
@pytest.mark.parametrize(
    ("states", "actions"),
    [
        pytest.param([STATE], [1], id="one pair"),
        pytest.param(np.eye(4), [0] * 4, id="one action"),
        pytest.param([STATE] * 2, [0, 1], id="only a contradiction"),
        pytest.param([STATE] * 3 + [[0, 1, 0, 0]], [0, 1, 1, 0], id="a contradiction"),
        pytest.param([[5, 0, 0.1, k] for k in range(6)], [0, 0, 0, 1, 1, 1], id="constants"),
        pytest.param([[1e9, 0, 1e-9 * k, 0] for k in range(3)], [0, 1, 1], id="odd scales"),
    ],
)
def test_awkward_demonstrations_give_a_feasible_policy(address, states, actions, features):
    demos = shail.Demonstrations(states, actions)
    with shail.connect("cartpole", address, horizon=30) as sim:
        options = {"max_steps": 400, "eval_episodes": 5, "updates_per_step": None}
        assert_feasible(quick(sim, demos, features=features, **options))


@pytest.mark.parametrize("method", ["il", "shail"])
def test_the_fewest_pairs_still_get_a_verdict(cartpole, method):
    for pairs in range(1, 10):
        demos = cartpole.demonstrate(pairs)
        run = quick(cartpole, demos, method=method, max_steps=100, eval_episodes=10)
        assert "checks of the policy failed" not in run.summary.verdict.evidence


@settings(max_examples=6)
@given(st.integers(0, 2**32), st.integers(1, 40), st.sampled_from(["auto", "cross-validated"]))
def test_any_pairs_keep_the_floor_and_the_limit_on_steps(driving, seed, count, reference):
    rng = np.random.default_rng(seed)
    states = rng.random((count // 2 + 1, 70)) < 0.1
    demos = shail.Demonstrations(rng.choice(states, count), rng.integers(3, size=count))
    limit = int(rng.integers(6000))
    run = quick(driving, demos, reference=reference, max_steps=limit, seed=seed)
    assert_feasible(run)
    assert run.summary.simulator_steps <= limit


@pytest.mark.parametrize("shaping", ["10*collision + shoulder", "0"])
def test_the_demonstrations_win_over_hostile_or_empty_shaping(driving, shaping):
    run = quick(driving, driving.demonstrate(200), shaping, max_steps=20_000)
    assert_feasible(run)
    assert run.summary.results["policy"].train_accuracy == 1


def test_where_shaping_is_flat_the_policy_is_clonings(cartpole):
    demos, states = cartpole.demonstrate(400, "e2"), cartpole.demonstrate(3000, "e1").features
    flat, unsearched = quick(cartpole, demos, "0"), quick(cartpole, demos, max_steps=0)
    np.testing.assert_array_equal(flat.policy.weights, unsearched.policy.weights)
    assert np.mean(flat.policy.predict(states) == flat.il.predict(states)) > 0.95


@pytest.mark.parametrize("factor", [1024, 1 / 1024])
def test_the_scale_of_the_shaping_reward_changes_nothing(driving, driving_run, factor):
    run = quick(driving, driving.demonstrate(100), f"{factor} * (-10*collision - shoulder)")
    np.testing.assert_allclose(run.policy.weights, driving_run.policy.weights, atol=1e-6)


def test_a_seed_fixes_the_policy_through_rollout_and_through_play(driving):
    demos, options = driving.demonstrate(20), {"max_steps": 6000}
    run = quick(driving, demos, **options)
    with play_only(driving) as stepped:
        again = quick(stepped, demos, **options)
    np.testing.assert_array_equal(again.policy.weights, run.policy.weights)
    assert again.summary.simulator_steps == run.summary.simulator_steps
    assert not np.array_equal(
        quick(driving, demos, seed=1, **options).policy.weights, run.policy.weights
    )


def test_a_function_shapes_as_its_expression_does(driving, driving_run):
    run = quick(driving, driving.demonstrate(100), lambda s: -10 * s["collision"] - s["shoulder"])
    np.testing.assert_array_equal(run.policy.weights, driving_run.policy.weights)


def test_every_step_of_training_is_counted(driving, monkeypatch):
    demos, seen, rollout = driving.demonstrate(20), [], driving.client.rollout

    def counting(*arguments, **options):
        for chunk in rollout(*arguments, **options):
            seen.append(chunk.steps)
            yield chunk

    monkeypatch.setattr(driving.client, "rollout", counting)
    summary = quick(driving, demos, max_steps=9000).summary
    assert (summary.simulator_steps, summary.stopped_by) == (sum(seen), "max_steps")


def test_a_time_limit_leaves_a_feasible_policy(driving):
    run = quick(driving, driving.demonstrate(100), max_seconds=0)
    assert (run.summary.stopped_by, run.summary.simulator_steps) == ("max_seconds", 0)
    assert_feasible(run)


def test_ctrl_c_leaves_the_best_policy_so_far(driving):
    calls = iter(range(12))

    def shaping(steps):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return -steps["collision"]

    with pytest.raises(Interrupted) as stop:
        shail.train(driving, driving.demonstrate(20), shaping)
    assert stop.value.run.summary.stopped_by == "interrupt"
    assert stop.value.run.summary.curve
    assert_feasible(stop.value.run)


def test_an_action_never_demonstrated_stays_available(driving):
    shown = driving.demonstrate(200)
    run = quick(driving, shown[shown.actions == 1][:15], eval_episodes=100)
    assert run.summary.results["policy"].signals["collision"] < 1
    assert run.summary.results["il"].signals["collision"] > 15


def test_a_run_continues_from_an_earlier_one(driving, driving_run):
    run = quick(driving, driving_run.demonstrations, start_from=driving_run, max_steps=0)
    np.testing.assert_allclose(run.policy.weights, driving_run.policy.weights, atol=1e-6)


def test_a_saved_run_evaluates_as_it_did_in_training(driving, driving_run, tmp_path):
    driving_run.save(tmp_path / "run")
    run = shail.load_run(tmp_path / "run")
    assert shail.evaluate(driving, run) == driving_run.summary.results["policy"]
    assert shail.evaluate(driving, run, seed=1).score != run.summary.results["policy"].score


@pytest.mark.parametrize(
    ("solver", "message"),
    [
        (lambda problem: np.zeros(3), r"shape \(2, 5\)"),
        (lambda problem: problem.nothing, "AttributeError at test_training.py"),
        (lambda problem: iter([]), "no feasible policy"),
    ],
)
def test_a_faulty_solver_gets_a_message(cartpole, solver, message):
    with pytest.raises(shail.ShailError, match=message):
        quick(cartpole, cartpole.demonstrate(10), method=solver)


@pytest.mark.parametrize(
    ("delay", "repeat", "states", "actions"),
    [
        (1, 1, [0, 1, 2, 3, 5, 6], [0, 2, 0, 0, 0, 0]),
        (0, 3, [0, 3, 5], [2, 0, 1]),
        (2, 2, [0, 2, 5], [2, 0, 0]),
    ],
)
def test_delay_and_repeat_keep_key_presses_inside_their_episodes(delay, repeat, states, actions):
    demos = shail.Demonstrations(np.arange(8)[:, None], [0, 0, 2, 0, 0, 1, 0, 0], [0] * 5 + [1] * 3)
    found = retimed(demos, delay, repeat, ActionSpace.of_choices(("a", "b", "c")))
    assert (found.features[:, 0].tolist(), found.actions.tolist()) == (states, actions)


def test_a_repeating_policy_holds_its_actions(driving):
    run = quick(driving, driving.demonstrate(400), action_repeat=4, max_steps=0, eval_episodes=20)
    windows = run.replays["policy"].rollouts.actions.reshape(-1, 4)
    assert (windows == windows[:, :1]).all()
    assert len(np.unique(windows)) > 1


def test_whole_floats_are_whole_numbers(cartpole, tmp_path):
    demos = cartpole.demonstrate(1e1)
    shail.train(cartpole, demos, max_steps=1e3, eval_episodes=5.0, action_repeat=1.0).save(tmp_path)
    assert shail.load_run(tmp_path).settings.max_steps == 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"demos": "mine.csv"}, "load_demonstrations"),
        ({"sim": "cartpole"}, "connect"),
        ({"start_from": "runs/mine"}, "load_run"),
        ({"shaping": 0}, "in quotes"),
        ({"slack": None}, "Give a number"),
        ({"max_steps": 2.5}, "whole number"),
    ],
)
def test_a_wrong_argument_names_the_right_one(cartpole, arguments, message):
    with pytest.raises(shail.ShailError, match=message):
        shail.train(**{"sim": cartpole, "demos": cartpole.demonstrate(5)} | arguments)


def test_a_faulty_score_does_not_lose_the_training(cartpole):
    with pytest.raises(shail.ShailError, match=r"log\(x\)") as error:
        shail.train(cartpole, cartpole.demonstrate(10), score="log(x)", max_steps=9000)
    assert_feasible(error.value.run)


def test_the_search_leaves_a_shoulder_on_which_two_actions_do_the_same(driving):
    seed = int(generator(0, "repeat 23").integers(2**63))
    run = quick(driving, driving.demonstrate(20, "e2", seed), seed=seed, eval_episodes=50)
    assert run.summary.results["policy"].signals["shoulder"] < 20


@pytest.mark.parametrize(("name", "most"), [("driving", 60_000), ("cartpole", 30_000)])
def test_the_search_stops_by_itself_once_little_is_left_to_gain(request, name, most):
    sim = request.getfixturevalue(name)
    runs = [quick(sim, sim.demonstrate(20, seed=seed), seed=seed).summary for seed in range(3)]
    assert {run.stopped_by for run in runs} <= {"converged", "no_gain"}
    assert np.mean([run.simulator_steps for run in runs]) < most


@pytest.mark.parametrize(("name", "limit"), [("driving", 6000), ("cartpole", 10_000)])
def test_a_tight_limit_on_steps_still_leaves_room_to_confirm_a_gain(request, name, limit):
    sim = request.getfixturevalue(name)
    run = quick(sim, sim.demonstrate(10), max_steps=limit, eval_episodes=50).summary
    assert run.results["policy"].shaping_value > run.results["il"].shaping_value + 100


def test_a_limited_search_gains_though_the_ceiling_is_out_of_reach(cartpole):
    shaping = "balanced - steps_lost - abs(x + 0.5)"
    run = quick(
        cartpole,
        cartpole.demonstrate(50),
        shaping,
        max_steps=20_000,
        eval_episodes=50,
        updates_per_step=None,
    )
    results = run.summary.results
    assert results["policy"].shaping_value > results["il"].shaping_value + 20


def test_the_last_of_the_shaping_value_is_not_bought_with_accuracy(handwriting):
    """Avoiding rare letters altogether would avoid every rare bigram, and cost five points."""
    results = shail.train(
        handwriting, handwriting.demonstrate(1600), policy="linear"
    ).summary.results
    assert results["policy"].shaping_value > results["il"].shaping_value / 2
    assert results["policy"].score > results["il"].score - 0.025

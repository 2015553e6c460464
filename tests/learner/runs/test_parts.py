"""Results and reports for actions that hold numbers, and for episodes that never end."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed
from sklearn.metrics import mean_absolute_error, r2_score

import desk
import gym_tasks  # noqa: F401  (It registers Walk-v0.)
import shail
from hosting import hosted
from shail import ShailError
from shail.policies.feature_maps import Linear
from shail.policies.models import LinearModel
from shail.runs import loops
from shail.runs.agreement import agreement
from shail.runs.evaluation import Judge, require_same_task
from shail.runs.interrupts import Unfinished
from shail.runs.report import render_report
from shail.runs.report.contradictions import find_contradictions
from shail.runs.report.influences import find_influences
from shail.simulation.actors import find_expert
from shail.simulation.budget import Budget
from shail_cli.output import print_results
from shail_protocol.actions import ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.episodes import Rollouts
from shail_simulator import Simulation

QUICKLY = {"method": "il", "policy": "linear", "eval_episodes": 5}


@pytest.fixture(scope="module")
def cart():
    with desk.connected("gym:Cart-v0") as sim:
        yield sim


@pytest.fixture(scope="module")
def cart_run(cart):
    return shail.train(cart, cart.demonstrate(60, desk.homing), **QUICKLY)


def constant(value, **fields):
    space = ActionSpace((ActionPart("dose", "REAL", low=-50, high=50),))
    model = LinearModel(Linear(), np.array([[0.0, value]]))
    return shail.Policy((Feature("x"),), space, model, spreads=np.array([2.0]), **fields)


@pytest.mark.parametrize("history", [1, 3])
def test_each_part_is_measured_as_predict_acts(cart, history, capsys):
    pairs, test = (cart.demonstrate(60, desk.homing, seed) for seed in (0, 1))
    run = shail.train(cart, pairs, test_demos=test, history=history, **QUICKLY)
    result, policy, taken = run.summary.results["policy"], run.policy, []
    for at, state in enumerate(test.features):
        changes = [  # Episodes take five steps.
            [*test.features[k + 1] - test.features[k], *(gear == [1, 2]), *push]
            if k >= at - at % 5
            else [0] * 6
            for k in range(at - 1, at - history, -1)
            for gear, *push in [test.actions[k]]
        ]
        low, high, *push = policy.weights @ np.concatenate([state, *changes, [1]])
        taken.append([1 + (high > low), *np.clip(push, -1, 1)])
    (gears, *pushes), (shown_gears, *shown) = np.transpose(taken), test.actions.T
    gear, *numbers = result.parts.values()
    assert result.test_accuracy == gear.accuracy == np.mean(gears == shown_gears)
    errors, shares = (
        list(map(f, shown, pushes, strict=True)) for f in (mean_absolute_error, r2_score)
    )
    assert [match.mean_error for match in numbers] == pytest.approx(errors)
    assert [match.explained_variance for match in numbers] == pytest.approx(shares)
    assert result.test_explained_variance == pytest.approx(np.mean(shares))
    print_results(run.named_results)
    for text in capsys.readouterr().out, render_report(run):
        assert "accuracy of gear" in text
        assert "test explained variance" in text


def test_an_offset_and_drawn_noise_both_count_as_error():
    pairs = shail.Demonstrations([[0.0], [1.0]], [[-1.0], [1.0]])
    offset, drawn = (
        agreement(policy, policy.action_space, pairs, None)
        for policy in (constant(3.0), constant(0.0, sample=True))
    )
    assert (offset.train_accuracy, offset.train_mean_error) == (None, 3)
    assert offset.train_explained_variance == pytest.approx(1 - 10)
    assert drawn.train_explained_variance == pytest.approx(1 - 5, abs=0.15)


def test_the_number_that_is_furthest_off_is_listed_first():
    pairs = shail.Demonstrations(np.zeros((5, 1)), [[0.1], [4.0], [0.0], [-9.0], [0.2]])
    found = find_contradictions(constant(0.0), pairs)
    assert [(pair.shown, pair.chosen) for pair in found.surest] == [("−9", "0"), ("4", "0")]


def test_each_number_shows_the_feature_that_sets_it(cart_run):
    *gears, first, second = find_influences(cart_run).items()
    assert [name for name, _ in gears] == ["gear: 1", "gear: 2"]
    assert first[1][0] == ("obs0", pytest.approx(-0.5, abs=0.02), 1)
    assert second[1][0].feature == "obs1"


def test_a_run_with_parts_is_saved_whole_and_evaluates_alike(cart, cart_run, tmp_path):
    cart_run.save(tmp_path / "run")
    run = shail.load_run(tmp_path / "run")
    np.testing.assert_array_equal(run.demonstrations.actions, cart_run.demonstrations.actions)
    saved, own = (r.replays["policy"].rollouts.actions for r in (run, cart_run))
    np.testing.assert_array_equal(saved, own)
    assert run.summary == cart_run.summary
    assert shail.evaluate(cart, run).score == run.summary.results["policy"].score


def test_other_bounds_are_another_task(cart, cart_run):
    gear, push, other = cart.environment.action_parts
    narrower = changed(cart.environment, action_parts=(gear, changed(push, high=0.5), other))
    with pytest.raises(ShailError, match=r"from -1\.0 to 0\.5"):
        require_same_task(cart_run.policy, narrower)


@pytest.fixture
def walk():
    """With no time limit, and a safety limit that is quickly reached."""
    with desk.connected("gym:Walk-v0") as sim:
        assert sim.environment.open_ended
        sim.environment = changed(sim.environment, horizon=300)
        yield sim


def always(action):
    return lambda features, legal: np.full(len(features), action)


def test_a_rival_that_never_ends_gets_no_figures(walk, capsys):
    run = shail.train(walk, walk.demonstrate(20, always(1)), **QUICKLY)
    judge, budget = Judge(walk, run.settings, None, 0, run.demonstrations), Budget()
    players = {"policy": run.policy, "expert": find_expert(always(0), walk.environment)}
    results = judge.compare(players, 20, budget)
    assert (results["expert"].endless, results["expert"].score) == (True, None)
    assert results["policy"].episodes == 20
    assert budget.steps == results["policy"].simulator_steps + 300
    print_results(results)
    page = render_report(
        replace(run, summary=changed(run.summary, results=run.summary.results | results))
    )
    for text in capsys.readouterr().out, page:
        assert "never ends" in text


def test_a_loop_is_given_up_long_before_the_safety_limit():
    with desk.connected("gym:Walk-v0") as sim:
        run = shail.train(sim, sim.demonstrate(20, always(1)), **QUICKLY)
        stuck = shail.train(sim, sim.demonstrate(20, always(0)), **QUICKLY | {"eval_episodes": 0})
        budget = Budget()
        results = shail.compare(sim, {"good": run, "stuck": stuck}, 1, budget=budget)
    assert (results["good"].endless, results["stuck"].endless) == (False, True)
    assert budget.steps == results["good"].simulator_steps + 1000


@pytest.mark.parametrize(
    ("lengths", "state"),
    [((5, 320, 5), lambda step: step), ((40, 350, 40), lambda step: step % 2)],
    ids=["new states", "a hidden clock"],
)
def test_a_long_episode_that_will_end_is_played_to_its_end(monkeypatch, lengths, state):
    def shift(decide, signal, seed):
        for step in range(lengths[seed % 3]):
            decide({"x": state(step)})

    monkeypatch.setattr(loops, "EARLIEST_LOOK", 300)
    with hosted(Simulation(shift, features={"x": int}, actions=["a", "b"], signals=["s"])) as sim:
        guard, actor = loops.LoopGuard(sim), find_expert(always(0), sim.environment)
        episodes = sim.episodes(np.arange(3, dtype=np.uint64), ["s"])
        chunks = [
            chunk
            for some in (episodes[:1], episodes[1:])
            for chunk in guard.roll_out(some, actor, Budget().spend)
        ]
    assert tuple(Rollouts.join(chunks).lengths) == lengths


def test_a_policy_that_never_ends_is_an_error_that_keeps_the_run(walk, tmp_path):
    with pytest.raises(Unfinished, match="--horizon") as stop:
        shail.train(walk, walk.demonstrate(20, always(0)), **QUICKLY)
    stop.value.run.save(tmp_path / "run")
    run = shail.load_run(tmp_path / "run")
    result = run.summary.results["policy"]
    assert (result.endless, result.score, result.train_accuracy) == (True, None, 1)
    with pytest.raises(ShailError, match="--horizon"):
        shail.evaluate(walk, run)


@pytest.mark.parametrize(
    ("shaping", "score", "saw"),
    [
        ("2 * reward - abs(obs0)", "reward", True),
        (lambda steps: steps["reward"] / 2, "reward", True),
        (lambda steps: -steps["features"][:, 0], "obs0 > 0", True),
        (lambda steps: -steps["obs0"], "reward", False),
        ("-abs(obs0)", "reward", False),
    ],
)
def test_any_use_of_the_score_is_reported(cart, cart_run, shaping, score, saw):
    run = shail.train(cart, cart_run.demonstrations, shaping, score=score, **QUICKLY)
    assert run.summary.shaping_is_score == saw

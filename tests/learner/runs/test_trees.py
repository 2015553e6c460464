"""--policy tree, on a teacher whose rule is itself a small tree."""

from dataclasses import replace

import numpy as np
import pytest
from onnxruntime import InferenceSession

import desk
import shail
from shail.export import export_onnx
from shail.fitting.trees import Labels, TreeFitter
from shail.policies.distributions import Distribution
from shail.runs.report import render_report
from shail.runs.report.responses import find_responses
from shail_cli.commands.export import export
from shail_protocol.actions import ActionPart, ActionSpace
from shail_viewer.players import players_of

QUICKLY = {"policy": "tree", "updates_per_step": 0, "eval_episodes": 16, "features": "poly2"}
STATES = np.array([[stock, day] for stock in range(21) for day in (0, 1)], float)


@pytest.fixture(scope="module")
def kiosk():
    with desk.connected("desk:kiosk") as sim:
        yield sim


@pytest.fixture(scope="module")
def demos(kiosk):
    return kiosk.demonstrate(150, desk.restocking)


@pytest.fixture(scope="module")
def run(kiosk, demos):
    return shail.train(kiosk, demos, method="il", leaves=3, max_steps=600, **QUICKLY)


def test_the_teachers_rule_is_recovered_in_its_own_words(run, tmp_path):
    np.testing.assert_array_equal(run.policy.predict(STATES), desk.restocking(STATES, None))
    run.save(tmp_path / "run")
    export(tmp_path / "run", tmp_path / "rule.txt")
    assert "If stock ≤ 7 and day is sat:\n       40" in (tmp_path / "rule.txt").read_text("utf-8")
    assert '<span class="condition">day is sat</span>' in render_report(run)


def test_the_report_follows_the_action_along_what_matters(run):
    stock, day = find_responses(run.policy, run.decisions(), run.demonstrations)
    assert (stock.feature.name, day.feature.name) == ("stock", "day")
    np.testing.assert_array_equal(stock.curves[:, 2], np.where(stock.grid < 8, 40, 0))
    pairs = np.column_stack([run.demonstrations.features[:, 0], run.demonstrations.actions])
    assert sorted(stock.shown.tolist()) == sorted(pairs.tolist())


@pytest.mark.parametrize("max_steps", [0, 400])
def test_its_steps_count_and_its_rules_and_floor_hold(kiosk, demos, max_steps, monkeypatch):
    steps, roll_out = [], kiosk.roll_out

    def counting(episodes, *arguments, **keywords):
        for chunk in roll_out(episodes, *arguments, **keywords):
            steps.append(0 if episodes.test else chunk.steps)
            yield chunk

    monkeypatch.setattr(kiosk, "roll_out", counting)
    rules = {"never": "stock + action > 45", "drop_forbidden": True, "any_units": True}
    run = shail.train(kiosk, demos, max_steps=max_steps, leaves=4, **rules, **QUICKLY)
    assert 0.8 * max_steps <= run.summary.simulator_steps <= max_steps
    assert sum(steps) <= run.summary.simulator_steps < sum(steps) + 12  # The last may be cut off.
    assert run.summary.log_likelihood >= run.summary.floor
    assert len(run.policy.model.leaves) <= 4
    assert (STATES[:, 0] + run.policy.predict(STATES)).max() <= 45
    assert [player.name for player in players_of(run).all[1:]] == ["cloning", "SHAIL", "tree"]


def test_a_tree_is_saved_with_its_source_and_can_be_continued(kiosk, demos, run, tmp_path):
    run.save(tmp_path / "run")
    stored = shail.load_run(tmp_path / "run")
    assert shail.evaluate(kiosk, stored).risks == run.summary.results["policy"].risks
    assert stored.replays.keys() == {"policy", "source", "il", "expert"}
    later = shail.train(
        kiosk, demos, start_from=stored, max_steps=0, **QUICKLY | {"policy": "linear"}
    )
    later.save(tmp_path / "run", force=True)
    assert not (tmp_path / "run/source.json").exists()


def test_a_gated_quantity_exports_with_its_rule(run, tmp_path):
    source = replace(run.source, never=("action % 7 == 2", "stock + action > 41"))
    assert source.gates
    export_onnx(source, tmp_path / "a.onnx")
    feeds = {"features": STATES.astype(np.float32)}
    (orders,) = InferenceSession(tmp_path / "a.onnx").run(["action"], feeds)
    np.testing.assert_array_equal(orders, source.predict(STATES))
    assert set(orders[STATES[:, 0] > 10]) == {0}
    assert (STATES[:, 0] + orders).max() == 41


def fitted(space, inputs, targets, legal, leaves):
    units = Distribution(space, *np.ones((3, len(space.numbers))) * [[0], [1], [1]])
    labels = Labels(inputs, targets, legal, np.ones(len(inputs)))
    return TreeFitter(units, leaves, False, np.random.default_rng(0)).fit(labels)


def test_no_leaf_is_spent_on_copying_a_mask():
    inputs = np.random.default_rng(0).random((300, 2))
    legal = np.column_stack([inputs[:, 0] > 0.8, np.ones((300, 2), bool)])
    targets = np.eye(3)[np.where(legal[:, 0], 0, 2)]
    ((leaf, _),) = fitted(ActionSpace.of_choices(("a", "b", "c")), inputs, targets, legal, 8).leaves
    assert np.argsort(-leaf.outputs).tolist() == [0, 2, 1]


def test_timestamps_are_split_to_the_second_and_two_habits_are_not_averaged():
    times = 1.7e9 + np.arange(90.0)[:, None]
    amounts = np.where(times < 1.7e9 + 32, 5.0, np.where(times % 3, 120, 0))
    space = ActionSpace((ActionPart("action", "REAL"),))
    tree = fitted(space, times, amounts, np.zeros((90, 0), bool), 2)
    assert tree.root.threshold == 1.7e9 + 31
    assert tree(times[[0, -1]]).tolist() == [[5], [120]]

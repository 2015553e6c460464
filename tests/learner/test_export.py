"""ONNX models, run by onnxruntime."""

import json
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession

import desk
import shail
from shail import Policy, ShailError
from shail.export import export_onnx
from shail.policies.feature_maps import Linear, Poly2, Rbf
from shail.policies.history import History
from shail.policies.models import LinearModel, NetworkModel
from shail.policies.onnx_model import onnx_model
from shail_cli.commands.export import export
from shail_protocol.actions import ActionLayout, ActionPart, ActionSpace
from shail_protocol.environment import Feature

KINDS = ["linear", "poly2", "rbf", "network"]
PLAIN = tuple(Feature(f"obs{n}") for n in range(3))
MIXED = (
    Feature("wait"),
    Feature("zone", "CATEGORICAL", categories=("north", "south", "east")),
    Feature("floor", "CATEGORICAL", categories=("-1", "4")),
)
LETTERS = ActionSpace.of_choices(("a", "b", "c"), -1)
PARTS = (
    ActionPart("gear", choices=("low", "high"), first=1),
    ActionPart("dose", choices=("0.5", "0.1", "7")),
    ActionPart("vans", choices=("3", "1", "20")),
    ActionPart("order", "WHOLE", low=0, high=3),
    ActionPart("shift", "WHOLE"),
    ActionPart("push", "REAL", low=-0.1, high=0.7),
    ActionPart("price", "REAL", low=0.3),
)
BOX = ActionSpace(
    tuple(ActionPart(f"action{n}", "REAL", low=-1, high=1) for n in range(4)),
    ActionLayout(shape=(2, 2), dtype="float32"),
)
SPACES = st.one_of(
    st.sampled_from([LETTERS, BOX, *(ActionSpace.of_choices(p.choices) for p in PARTS[1:3])]),
    st.lists(st.sampled_from(PARTS), min_size=1, unique=True).map(tuple).map(ActionSpace),
)


def make_policy(kind, features=MIXED, space=LETTERS, history=1, **fields):
    rng = np.random.default_rng(0)
    size = History(space, history).size(sum(len(f.categories) or 1 for f in features))
    if kind == "network":
        shapes = (size, 5), (5, 4), (4, space.width)
        layers = tuple((rng.normal(0, 0.3, s), rng.normal(size=s[1])) for s in shapes)
        model = NetworkModel(rng.normal(0, 1 / size, (space.width, size + 1)), layers)
    else:
        scaling = rng.normal(size=size), rng.uniform(1, 3, size)
        rbf = Rbf(*scaling, rng.normal(size=(6, size)), 0.1)
        phi = {"linear": Linear(), "poly2": Poly2(*scaling), "rbf": rbf}[kind]
        count = phi(np.zeros((1, size))).shape[1]
        model = LinearModel(phi, rng.normal(0, 2 / count, (space.width, count)))
    spreads = np.ones(len(space.numbers))
    return Policy(features, space, model, history=history, spreads=spreads, **fields)


def exported(tmp_path, policy, **keywords):
    export_onnx(policy, tmp_path / "a.onnx", **keywords)
    return InferenceSession(tmp_path / "a.onnx")


@settings(max_examples=80)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([PLAIN, MIXED]),
    SPACES,
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from([("float32", "float64"), ("float32", "float32"), ("float64", "float64")]),
)
def test_onnxruntime_agrees_with_predict(kind, features, space, history, masked, dtypes):
    masked, rng, count = masked and space.logits > 0, np.random.default_rng(1), 30
    policy = make_policy(kind, features, space, history, masked=masked)
    model = onnx_model(policy, masked, *dtypes)
    onnx.checker.check_model(model, full_check=True)
    session = InferenceSession(model.SerializeToString())
    error = 1e-10 if dtypes[0] == "float64" else 1e-4
    past = np.full((count, history - 1, 3 + len(space.parts)), np.nan, dtypes[0])
    for _ in range(4):
        states = rng.normal(0, 2, (count, 3)).astype(dtypes[0])
        states[:, 1], states[:, 2] = rng.integers(3, size=count), rng.choice([-1, 4], count)
        given = {"features": states}
        if masked:
            given["legal"] = rng.random((count, space.logits)) < 0.5
            given["legal"][:, [span.stop - 1 for span in space.choices.values()]] = True
        found = session.run(None, given | ({"history": past} if history > 1 else {}))
        if space.choices:
            np.testing.assert_allclose(found[1], policy.predict_proba(**given), 0, error)
        native, values = policy.predict(**given), found[0].reshape(count, -1)
        wanted = np.column_stack(list(native.values())) if isinstance(native, dict) else native
        assert found[0].shape == wanted.shape
        assert (found[0].dtype == np.int64) == (wanted.dtype == np.int64)
        np.testing.assert_allclose(found[0], wanted, max(error, 1e-7), error)
        low, high = space.bounds[:, space.numbers]
        assert np.all((low <= values[:, space.numbers]) & (values[:, space.numbers] <= high))
        row = np.column_stack([states, values]).astype(dtypes[0])
        past = np.concatenate([row[:, None], past], axis=1)[:, :-1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("space", "nothing"),
    [(LETTERS, -2), (ActionSpace(PARTS[2:4]), [0, -1]), (ActionSpace(PARTS[2::3]), np.nan)],
)
def test_a_bad_state_gets_no_action(tmp_path, kind, space, nothing):
    states = np.float32([[0, 0, 4], [0, 3, 4], [np.nan, 0, 4], [0, 0, 4]])
    legal = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 1], [0, 0, 0]], bool)
    session = exported(tmp_path, make_policy(kind, space=space), legal=True)
    (actions,) = session.run(["action"], {"features": states, "legal": legal})
    assert actions[0].flat[0] == space.parts[0].values[2]
    np.testing.assert_array_equal(actions[1:], np.broadcast_to(nothing, actions[1:].shape))


def test_the_model_says_what_it_takes_and_how_to_act(tmp_path):
    session = exported(tmp_path, make_policy("linear", sample=True, repeat=3, masked=True))
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert facts.pop("features")[1]["categories"] == ["north", "south", "east"]
    acting = {"actions": ["a", "b", "c"], "first_action": -1, "sample": True, "repeat": 3}
    assert facts == {"format_version": 1, **acting}
    assert [found.name for found in session.get_inputs()] == ["features", "legal"]


def test_numbers_that_are_drawn_come_with_their_means(tmp_path):
    policy, states = make_policy("network", PLAIN, BOX, 1, sample=True), np.float32([[9, -9, 9]])
    session = exported(tmp_path, policy)
    (means,) = session.run(["means"], {"features": states})
    np.testing.assert_allclose(means, policy.logits(states), 1e-6)
    assert json.loads(session.get_modelmeta().custom_metadata_map["spreads"]) == [1] * 4


@pytest.fixture(scope="module")
def alarm_run():
    with desk.connected("desk:alarm") as sim:
        pairs = sim.demonstrate(200, desk.on_time)
        return shail.train(sim, pairs, method="il", policy="linear", eval_episodes=1)


@pytest.mark.parametrize("alone", [False, True])
def test_timestamps_get_a_precision_that_agrees(alarm_run, tmp_path, alone):
    alarm_run.save(tmp_path / "run")
    source = shail.load_policy(tmp_path / "run") if alone else alarm_run
    states = alarm_run.demonstrations.features
    (actions,) = exported(tmp_path, source).run(["action"], {"features": states})
    np.testing.assert_array_equal(actions, alarm_run.policy.predict(states))


def test_a_chosen_precision_is_kept_and_its_errors_are_counted(alarm_run, tmp_path, capsys):
    run, states = replace(alarm_run, replays={}), alarm_run.demonstrations.features
    run.save(tmp_path / "run")
    export(tmp_path / "run", tmp_path / "a.onnx", "mixed")
    actions, chances = InferenceSession(tmp_path / "a.onnx").run(
        None, {"features": np.float32(states)}
    )
    is_off = np.abs(chances - run.policy.predict_proba(states)).max(axis=1) > 0.01
    wrong = np.count_nonzero(is_off | (actions != run.policy.predict(states)))
    assert wrong > 50
    assert f"otherwise than the policy in {wrong} of 200" in capsys.readouterr().out


def test_a_run_with_a_history_is_checked_on_its_own_episodes(tmp_path):
    with desk.connected("gym:Cart-v0") as sim:
        pairs = sim.demonstrate(30, desk.homing)
        run = shail.train(sim, pairs, method="il", policy="linear", history=3, eval_episodes=1)
    done = export_onnx(run, tmp_path / "a.onnx")
    assert done == (["features", "history"], ["action", "probabilities"], "mixed", 35, 0)


def test_the_command_overwrites_only_when_forced(cartpole_run, tmp_path, capsys):
    cartpole_run.save(tmp_path / "run")
    (file := tmp_path / "a.onnx").write_text("mine")
    with pytest.raises(ShailError, match="--force"):
        export(tmp_path / "run", file)
    assert file.read_text() == "mine"
    export(tmp_path / "run", file, force=True, as_json=True)
    told, inputs = json.loads(capsys.readouterr().out), InferenceSession(file).get_inputs()
    assert told["inputs"] == [found.name for found in inputs] == ["features"]
    assert (told["precision"], inputs[0].type) == ("mixed", "tensor(float)")


def test_a_missing_extra_gets_its_command(monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "shail.policies.onnx_check", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ShailError, match=r"pip install .*\[onnx\]"):
        export_onnx(make_policy("linear"), tmp_path / "a.onnx")

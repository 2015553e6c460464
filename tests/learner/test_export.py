"""ONNX models, run by onnxruntime."""

import json
import sys

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession
from test_policy import KINDS, MIXED, PLAIN, make_policy, make_states

import shail
from shail import ShailError
from shail.export import export_onnx


def exported(tmp_path, policy, **keywords):
    export_onnx(policy, tmp_path / "a.onnx", **keywords)
    onnx.checker.check_model(tmp_path / "a.onnx", full_check=True)
    return InferenceSession(tmp_path / "a.onnx")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("features", "masked"), [(PLAIN, False), (MIXED, True)])
@pytest.mark.parametrize(
    ("precision", "dtype", "error"),
    [("mixed", np.float32, 1e-7), ("float32", np.float32, 1e-5), ("float64", np.float64, 1e-12)],
)
def test_onnxruntime_agrees_with_predict(tmp_path, kind, features, masked, precision, dtype, error):
    policy, (states, legal) = make_policy(kind, features), make_states()
    inputs = {"features": states.astype(dtype)} | ({"legal": legal} if masked else {})
    session = exported(tmp_path, policy, legal=masked, precision=precision)
    actions, probabilities = session.run(["action", "probabilities"], inputs)
    np.testing.assert_array_equal(actions, policy.predict(**inputs))
    np.testing.assert_allclose(probabilities, policy.predict_proba(**inputs), rtol=0, atol=error)


@pytest.mark.parametrize("kind", KINDS)
def test_trained_policies_export_exactly(tmp_path, cartpole, kind):
    demos = cartpole.demonstrate(100)
    policy = shail.train(cartpole, demos, method="il", features=kind, eval_episodes=0).policy
    states = cartpole.demonstrate(2000, seed=1).features.astype(np.float32)
    actions, probabilities = exported(tmp_path, policy).run(None, {"features": states})
    np.testing.assert_array_equal(actions, policy.predict(states))
    np.testing.assert_allclose(probabilities, policy.predict_proba(states), rtol=0, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", ["mixed", "float32"])
def test_a_bad_state_gets_no_action(tmp_path, kind, precision):
    states = np.float32([[0, 0, 4, 0], [0, 3, 4, 0], [np.nan, 0, 4, 0], [0, 0, 4, 0]])
    legal = np.array([[0, 0, 1], [0, 1, 1], [1, 1, 1], [0, 0, 0]], bool)
    session = exported(tmp_path, make_policy(kind), legal=True, precision=precision)
    assert session.run(["action"], {"features": states, "legal": legal})[0].tolist() == [
        1,
        -2,
        -2,
        -2,
    ]


def test_the_model_says_what_it_takes_and_how_to_act(tmp_path):
    session = exported(tmp_path, make_policy("linear", sample=True, repeat=3))
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert facts.pop("features")[1]["categories"] == ["north", "south", "east"]
    acting = {"actions": ["a", "b", "c"], "first_action": -1, "sample": True, "repeat": 3}
    assert facts == {"format_version": 1, **acting}


def test_the_command_overwrites_only_when_forced(cli, cartpole_run, tmp_path):
    cartpole_run.save(tmp_path / "run")
    (tmp_path / "a.onnx").write_text("mine")
    assert "--force" in cli("export", "run", "-o", "a.onnx", fails=True).stderr
    assert (tmp_path / "a.onnx").read_text() == "mine"
    told = json.loads(cli("export", "run", "-o", "a.onnx", "--force", "--json").stdout)
    inputs = InferenceSession(tmp_path / "a.onnx").get_inputs()
    assert told["inputs"] == [found.name for found in inputs] == ["features"]


def test_a_missing_extra_gets_its_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "shail.export")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ShailError, match=r"pip install 'shail\[onnx\]'"):
        import shail.export  # noqa: F401

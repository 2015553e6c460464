"""Files of format version 1 must stay readable. The samples are never written again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession

import shail
from shail import ShailError
from shail.common.storage import FORMAT_VERSION

SAMPLES = Path(__file__).parents[2] / "samples" / "v1"
JSON_FILES = ["policy.json", "il.json", "settings.json", "summary.json"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES / "run", tmp_path / "run")


def rewrite(path, **changes):
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    else:
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | changes)


def test_the_sample_run_opens_whole():
    run = shail.load_run(SAMPLES / "run")
    demos, summary = run.demonstrations, run.summary
    assert (run.settings.environment.name, len(demos), summary.pairs) == ("cartpole", 10, 10)
    taken = run.policy.predict_proba(demos.features)[np.arange(10), demos.actions]
    assert np.log(taken).sum() == pytest.approx(summary.log_likelihood)
    assert run.replays.keys() == {"policy", "il", "expert"}
    for who, policy in ("policy", run.policy), ("il", run.il):
        rollouts = run.replays[who].rollouts
        states = rollouts.columns["features"][rollouts.rows_before]
        np.testing.assert_array_equal(policy.predict(states), rollouts.actions)


def test_the_sample_model_acts_as_its_run():
    states = np.random.default_rng(0).normal(0, 0.1, (100, 4)).astype(np.float32)
    (actions,) = InferenceSession(SAMPLES / "policy.onnx").run(["action"], {"features": states})
    np.testing.assert_array_equal(actions, shail.load_policy(SAMPLES / "run").predict(states))


def test_all_that_a_run_stores_is_documented(cartpole_run, tmp_path):
    cartpole_run.save(run := tmp_path / "run")
    page = (Path(__file__).parents[3] / "docs" / "formats.md").read_text("utf-8")
    records = [json.loads((run / name).read_text()) for name in JSON_FILES]
    names = {file.name for file in run.iterdir()}.union(*records, records[-1]["results"]["il"])
    assert names - set(re.findall(r"`([^`]+)`", page)) == set()
    assert f"The format version is **{FORMAT_VERSION}**" in page


@pytest.mark.parametrize("name", [*JSON_FILES, "rollouts.npz"])
def test_a_newer_file_is_refused_by_name(folder, name):
    rewrite(folder / name, format_version=FORMAT_VERSION + 1, weights="laid out otherwise")
    with pytest.raises(
        ShailError, match=f"{name} has format version {FORMAT_VERSION + 1}.*Upgrade"
    ):
        shail.load_run(folder)


@pytest.mark.parametrize(
    "damage",
    [
        {"weights": [[1, 2], [3, 4]]},
        {"weights": [[1, 2], [3]]},
        {"weights": {"a": 1}},
        {"weights": [[None] * 5] * 2},
        {"feature_map": {"kind": "cubic"}},
        {"feature_map": {"kind": "poly2", "mean": 0, "scale": 1}},
        {"feature_map": {"kind": "poly2", "mean": [0] * 9, "scale": [1]}},
        {"feature_map": {"kind": "rbf", "mean": [0], "scale": [0], "centres": [1], "gamma": 1}},
        {"features": []},
        {"repeat": 0},
    ],
    ids=str,
)
def test_a_damaged_policy_is_refused_by_name(folder, damage):
    rewrite(folder / "policy.json", **damage)
    with pytest.raises(ShailError, match=r"policy\.json is damaged"):
        shail.load_policy(folder)

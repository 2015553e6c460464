"""Files of every format version must stay readable. The samples are never written again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from onnxruntime import InferenceSession

import desk
import shail
from shail import ShailError
from shail.common.storage import FORMAT_VERSION, format_version_of
from shail.rewards.reward import Reward, Steps
from shail.runs.migration import migrated_settings

SAMPLES = Path(__file__).parents[2] / "samples"
RUNS = ["v1/run", "v1/vans", "v1/shelf", "v2/vans", "v2/cart", "v2/kiosk", "v2/ward"]
JSON_FILES = ["policy.json", "il.json", "settings.json", "summary.json"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLES / "v1/run", tmp_path / "run")


def rewrite(path, **changes):
    if path.suffix == ".json":
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    else:
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | changes)


@pytest.mark.parametrize("name", RUNS)
def test_a_sample_run_opens_whole_and_acts_as_it_did(name, tmp_path):
    stored = shail.load_run(SAMPLES / name)
    stored.save(tmp_path / "again")
    for run in stored, shail.load_run(tmp_path / "again"):
        demos, space = run.demonstrations, run.policy.action_space
        assert len(demos) == run.summary.pairs
        assert run.replays.keys() - {"source"} == {"policy", "il", "expert"}
        if space.is_single_choice and not run.policy.candidates:
            chances = run.policy.predict_proba(demos.features, demos.legal)
            taken = chances[demos.actions[:, None] == run.policy.classes_]
            assert np.log(taken).sum() == pytest.approx(run.summary.log_likelihood)
        players = {"policy": run.policy, "il": run.il, "source": run.source or run.policy}
        for who in players.keys() & run.replays:
            policy = players[who]
            rollouts = run.replays[who].rollouts
            for step, row in enumerate(rollouts.rows_before):
                if step in rollouts.first_steps:
                    policy.reset()
                seen = {
                    key: rollouts.columns[key][row] for key in run.settings.environment.observed
                }
                action = space.native_layout.flatten(policy.predict(**seen), 1)
                np.testing.assert_allclose(action[0], space.values(rollouts.actions[step]), 1e-6)


@pytest.mark.parametrize("name", ["v1/vans", "v2/vans"])
def test_actions_that_are_numbers_are_those_numbers(name):
    run = shail.load_run(SAMPLES / name)
    np.testing.assert_array_equal(
        run.demonstrations.actions, run.demonstrations.features[:, 0] // 3 + 1
    )
    assert run.policy.predict([[0], [4], [8]]).tolist() == [1, 2, 3]


@pytest.mark.parametrize(("name", "env"), [("vans", "desk:vans"), ("shelf", "gym:Shelf-v0")])
def test_a_version_1_run_evaluates_as_it_did(name, env):
    """The first is scored by `action`, and the second knows a Dict's features as obs0, obs1, …"""
    run = shail.load_run(SAMPLES / "v1" / name)
    with desk.connected(env) as sim:
        now, then = shail.evaluate(sim, run), run.summary.results["policy"]
    assert (now.score, now.shaping_value) == pytest.approx((then.score, then.shaping_value))


@pytest.mark.parametrize("actions", [("1", "2", "3"), ("20", "5", "0.5"), ("7", "wait", "-2")])
def test_a_version_1_expression_keeps_its_meaning(actions):
    run = shail.load_run(SAMPLES / "v1/vans")
    environment = replace(run.settings.environment, actions=actions)
    text = f"-action ** 2 + 10 * (action == {actions[1]!r}) + 100 * (action > 1)"
    settings = migrated_settings(replace(run.settings, environment=environment, shaping=text))
    steps = Steps.of(environment, run.replays["expert"].rollouts)
    rewards = Reward(settings.shaping, environment, "shaping").of_steps(steps)
    np.testing.assert_array_equal(rewards, np.array([0, 9, 96])[steps.actions])


def test_a_version_1_policy_with_masks_refuses_to_act_without_them():
    for path in SAMPLES / "v1/shelf", SAMPLES / "v1/shelf/il.json":
        policy = shail.load_policy(path)
        assert policy.predict([0, 0.9, 0.1], [False, True, True]) == 1
        with pytest.raises(ShailError, match="legal="):
            policy.predict([0, 0.9, 0.1])


@pytest.mark.parametrize(
    ("model", "policy"), [("v1/policy.onnx", "v1/run"), ("v2/network.onnx", "v2/network.json")]
)
def test_a_sample_model_acts_as_its_policy(model, policy):
    policy = shail.load_policy(SAMPLES / policy)
    states = np.random.default_rng(0).normal(0, 0.1, (100, len(policy.features))).astype(np.float32)
    (actions,) = InferenceSession(SAMPLES / model).run(["action"], {"features": states})
    np.testing.assert_allclose(actions, policy.predict(states), atol=1e-6)


def test_only_what_an_older_reader_would_misread_has_version_2(tmp_path):
    for name, newer in ("vans", ["settings"]), ("cart", ["il", "policy", "settings"]):
        shail.load_run(SAMPLES / "v2" / name).save(tmp_path / name)
        files = sorted((tmp_path / name).glob("*.json"))
        assert [file.stem for file in files if format_version_of(file) == 2] == newer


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
        {"ranges": [0, 1]},
    ],
    ids=str,
)
def test_a_damaged_policy_is_refused_by_name(folder, damage):
    rewrite(folder / "policy.json", **damage)
    with pytest.raises(ShailError, match=r"policy\.json is damaged"):
        shail.load_policy(folder)

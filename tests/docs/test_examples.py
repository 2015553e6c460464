"""The game and Taxi examples. The game raises an error on an illegal action."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shail

ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(tmp_path):
    return lambda name: shutil.copytree(ROOT / "examples" / name, tmp_path, dirs_exist_ok=True)


def assert_clearly_better(results):
    ours, cloning = results["policy"], results["il"]
    assert ours["score"] - ours["score_ci"] > cloning["score"] + cloning["score_ci"]


def test_noisy_play_does_not_give_a_policy_that_idles(cli, example, tmp_path):
    example("game")
    for arguments in ("play.csv", "450", "0"), ("test.csv", "900", "1"):
        subprocess.run([sys.executable, "player.py", *arguments], cwd=tmp_path, check=True)
    flags = "--demos play.csv --test-demos test.csv --shaping=-crash --max-steps 40000"
    flags += " --policy linear --updates-per-step 0 -o run --json"
    summary = json.loads(cli("train", "gym:runner:Runner-v0", *flags.split()).stdout)
    assert_clearly_better(summary["results"])
    assert min(summary["results"]["policy"]["recall"].values()) > 0

    run = shail.load_run(tmp_path / "run")
    demos, rng = run.demonstrations, np.random.default_rng(0)
    assert np.mean(demos.actions == 0) > 0.8
    assert np.mean(run.il.predict(demos.features, demos.legal) == 0) > 0.95
    actions = run.policy.act(demos.features, demos.legal, rng)
    assert np.mean(actions == 0) < 0.92
    assert demos.legal[np.arange(len(demos)), actions].all()


def test_a_researchers_expert_shaping_and_solver(cli, example):
    example("taxi")
    train = (
        "train gym:Taxi-v4 --expert research:expert --shaping research:progress --pairs 200 --json"
    )
    flags = "--policy linear --updates-per-step 0 --max-steps 12000 --horizon 40 --eval-episodes 60"
    assert_clearly_better(json.loads(cli(*train.split(), *flags.split()).stdout)["results"])
    flags = "--method research:hill_climb --horizon 40 --max-steps 1000 --eval-episodes 5"
    summary = json.loads(cli(*train.split(), *flags.split()).stdout)
    assert (summary["method"], summary["stopped_by"]) == ("hill_climb()", "max_steps")
    assert summary["feasible"]


def test_the_docs_show_the_examples_solver():
    code = (ROOT / "examples/taxi/research.py").read_text()
    solver = code[code.index("def hill_climb") : code.index("\n\n\ndef _potential")]
    assert solver in (ROOT / "docs/python.md").read_text()

"""The code in the tutorial and in the pages on files and deploying, run as it is printed."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_policy import ZONES, make_policy, make_states

import shail
from shail.common.storage import to_json
from shail.policies.files import save_policy

ROOT = Path(__file__).parents[2]
QUICKLY = "--updates-per-step", 0  # No actor-critic, which would take most of the time.


def blocks(page):
    """The language and the text of each fenced block."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def output_of(*command, cwd=None):
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=120)


def test_the_tutorial(cli, tmp_path):
    shutil.copytree(ROOT / "examples" / "tutorial", tmp_path, dirs_exist_ok=True)
    log, printed = (tmp_path / "log.csv").read_text(), ""
    for language, text in blocks("tutorial.md"):
        if language == "sh":
            command = shlex.split(text.removeprefix("shail ").replace("\\\n", ""))
            done = cli(*command, *(QUICKLY if command[0] == "train" else ()))
            printed += done.stderr + done.stdout
        elif language == "python":
            printed += output_of(sys.executable, "-c", text, cwd=tmp_path)
        else:
            assert text in (log if language == "csv" else printed)
    assert "floods: 0\n" in printed
    assert "actions: [2 0]\n" in printed

    first, again = (shail.load_run(tmp_path / "runs" / name).summary for name in ("first", "sump"))
    before = first.results["policy"]
    assert (first.pairs, again.pairs, again.feasible) == (30, 42, True)
    assert (before.train_accuracy, before.risks["flood"].share > 0.5) == (1, True)
    for after in again.results["il"], again.results["policy"]:
        assert after.score - after.score_ci > before.score + before.score_ci

    output_of(sys.executable, "make_log.py", cwd=tmp_path)
    assert (tmp_path / "log.csv").read_text() == log


def test_the_table_and_the_npz_recipe(cartpole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = dict(reversed(blocks("demonstrations.md")))  # The first in each language.
    parts = [cartpole.demonstrate(n, seed=n) for n in (5, 40, 200)]
    Path("mine.csv").write_text(code["csv"])
    assert shail.load_demonstrations("mine.csv", cartpole).actions.tolist() == [1, 0]

    exec(code["python"], {"episodes": [(part.features, part.actions) for part in parts]})
    demos = shail.load_demonstrations("mine.npz", cartpole)
    assert np.bincount(demos.episodes).tolist() == [5, 40, 200]
    run = shail.train(cartpole, demos, method="il", policy="linear", eval_episodes=0)
    assert (run.summary.pairs, run.summary.results["policy"].train_accuracy > 0.9) == (245, True)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_plain_weights_in_javascript(tmp_path):
    policy, (states, legal) = make_policy("linear"), make_states()
    save_policy(file := tmp_path / "policy.json", policy)
    stored = json.loads(file.read_text())
    named = [[wait, ZONES[int(zone)], *rest] for wait, zone, *rest in states.tolist()]
    call = (
        f"const [policy, states, legal] = {to_json([stored, named, legal]).decode()};"
        "console.log(JSON.stringify(states.map((state, n) => act(policy, state, legal[n]))))"
    )
    actions = output_of("node", "-e", dict(blocks("deploying.md"))["js"] + call)
    assert json.loads(actions) == policy.predict(states, legal).tolist()

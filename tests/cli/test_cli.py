"""describe, demos, train and evaluate, as a user runs them."""

import json
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import mock_simulator


def test_from_demonstrations_to_an_evaluated_run(cli, cli_process, address, tmp_path):
    cli = partial(cli, SHAIL_SIMULATOR=address)
    cli("demos", "cartpole", "--pairs", 30, "--expert", "e2", "-o", "pairs.csv")
    flags = "--demos pairs.csv --expert e2 --updates-per-step 0 --max-steps 5000"
    flags += " --eval-episodes 100 --json"
    done = cli_process("train", "cartpole", *flags.split())
    summary = json.loads(done.stdout)
    assert summary == json.loads((tmp_path / "runs/cartpole-1/summary.json").read_text())
    assert (summary["pairs"], summary["feasible"]) == (30, True)
    assert summary["results"]["expert"]["score"] > 900
    assert (
        json.loads(cli("evaluate", "runs/cartpole-1", "--json").stdout)
        == summary["results"]["policy"]
    )


def test_only_force_replaces_a_run_and_other_files_survive(cli, address, tmp_path):
    train = "train", "cartpole", "--simulator", address, "--pairs", 25, "--max-steps", 0, "-o"
    table = cli(*train, "run").stdout
    assert all(word in table for word in ("expert", "cloning", "SHAIL", "recall of left"))
    (tmp_path / "run/notes.txt").write_text("mine")
    assert "--force" in cli(*train, "run", fails=True).stderr
    cli(*train, "run", "--force", "--seed", 4)
    assert json.loads((tmp_path / "run/summary.json").read_text())["seed"] == 4
    assert (tmp_path / "run/notes.txt").read_text() == "mine"
    assert "not a run folder" in cli(*train, ".", "--force", fails=True).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_describe(cli, address):
    listed = json.loads(cli("describe", "--json", SHAIL_SIMULATOR=address).stdout)["environments"]
    assert [found["name"] for found in listed] == ["driving", "cartpole", "handwriting"]
    assert (
        "x, x_dot, theta, theta_dot" in cli("describe", "cartpole", "--simulator", address).stdout
    )
    asked = "describe", "driving", "--simulator", address, "--env-option", "density=2.5"
    printed = cli(*asked).stdout
    assert all(words in printed for words in ("density=2.5", "left (0), stay (1)"))


def test_a_simulators_control_characters_never_reach_the_terminal(cli):
    class Colourful(mock_simulator.Walk):
        def Describe(self, request, context):
            reply = super().Describe(request, context)
            reply.environments[0].about = reply.environments[0].signals[0].about = "\x1b[31mred"
            return reply

    with mock_simulator.serving(Colourful()) as address:
        printed = cli("describe", "walk", "--simulator", address).stdout
    assert printed.count("?[31mred") == 2  # In a line of text, and in a table.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("describe drivng", "driving, cartpole, handwriting"),
        ("demos driving --expert e3 -o x.csv", "e1, e2"),
        ("train driving --shaping=-colision", "collision, shoulder, tailgating"),
        ("train driving --slack nan", "from 0.0001 to 100"),
        pytest.param(f"train driving --max-steps {10**400}", "from 0 to 1e+15", id="huge"),
        ("train driving --expert nowhere:teacher", "Importing nowhere failed"),
        ("train driving --method math:pi", "math:pi is not a function"),
        ("evaluate nowhere", "Give a folder that `shail train` wrote"),
    ],
)
def test_bad_input_names_the_remedy(cli, address, tmp_path, arguments, message):
    assert message in cli(*arguments.split(), fails=True, SHAIL_SIMULATOR=address).stderr
    assert not any(tmp_path.iterdir())


def test_a_run_folder_never_causes_an_import(cli, cartpole_run, tmp_path):
    cartpole_run.save(tmp_path / "run")
    (tmp_path / "trap.py").write_text("open('imported', 'w').close()")
    settings = json.loads((tmp_path / "run/settings.json").read_text())
    for name in "gym:trap:Trap-v0", "trap:model":
        settings["environment"]["name"] = name
        (tmp_path / "run/settings.json").write_text(json.dumps(settings))
        assert f"--env {name}" in cli("evaluate", "run", fails=True).stderr
    settings["environment"]["name"] = "cartpole"
    settings["options"] = {"inner": "trap:Trap-v0"}
    (tmp_path / "run/settings.json").write_text(json.dumps(settings))
    assert "--env-option inner" in cli("train", "cartpole", "--from", "run", fails=True).stderr
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_saves_the_run(address, tmp_path, stop):
    (tmp_path / "slow.py").write_text(
        "import time\ndef shaping(steps):\n    open('searching', 'w').close()\n    time.sleep(60)\n"
    )
    command = f"-m shail_cli train driving --shaping slow:shaping --json --simulator {address}"
    command += " --pairs 20"
    with subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path, stdout=-1) as learner:
        while not (tmp_path / "searching").exists() and learner.poll() is None:
            time.sleep(0.05)
        learner.send_signal(stop)
        summary = json.loads(learner.communicate()[0])
    assert (learner.returncode, summary["stopped_by"], summary["feasible"]) == (
        130,
        "interrupt",
        True,
    )
    assert (tmp_path / "runs/driving-1/policy.json").exists()


def test_a_new_expert_brings_its_own_score(cli, address, cartpole_run, tmp_path):
    cartpole_run.save(tmp_path / "run")
    flags = "--from run --expert e2 --max-steps 0 --eval-episodes 5 --json"
    summary = json.loads(cli("train", "cartpole", *flags.split(), SHAIL_SIMULATOR=address).stdout)
    assert summary["results"]["expert"]["score"] > 600

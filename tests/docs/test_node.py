"""The simulator in JavaScript."""

import json
import subprocess

import pytest

import shail
from node_example import NODE_EXAMPLE, require_node, started
from shail import conformance

SERVER = "node", NODE_EXAMPLE / "server.js"


@pytest.fixture(scope="module")
def node():
    require_node()
    with started([*SERVER, "--host", "127.0.0.1", "--port", "0"]) as address:
        yield address


@pytest.mark.parametrize("name", ["greenhouse", "greenhouse-dial"])
def test_it_passes_every_check_that_applies(node, name, monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)
    [checked] = conformance.check(node, name)
    others = {found.check: found.status for found in checked.findings if found.status != "ok"}
    assert others == {"Rollout": "skipped"}, checked


def test_shail_grows_more_than_cloning(node):
    with shail.connect("greenhouse", node) as sim:
        runs = [
            shail.train(
                sim,
                sim.demonstrate(10, seed=seed),
                policy="linear",
                updates_per_step=0,
                seed=seed,
                max_steps=6000,
                eval_episodes=20,
            )
            for seed in range(2)
        ]
    ours, cloned = ([run.summary.results[who] for run in runs] for who in ("policy", "il"))
    assert all(a.shaping_value > b.shaping_value for a, b in zip(ours, cloned, strict=True))
    assert sum(result.score for result in ours) > 1.1 * sum(result.score for result in cloned)


def test_a_taken_port_is_refused(node):
    port = node.rpartition(":")[2]
    done = subprocess.run([*SERVER, "--port", port], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"Cannot listen on {node}" in done.stderr


def test_the_lock_file_names_no_registry():
    packages = json.loads((NODE_EXAMPLE / "package-lock.json").read_text())["packages"]
    assert "node_modules/@grpc/grpc-js" in packages
    assert [name for name in packages if "resolved" in packages[name]] == []

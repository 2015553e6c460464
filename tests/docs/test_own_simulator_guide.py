"""Runs the commands of docs/own-simulator.md, on free ports and with small budgets."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from mock_dm_server import Catch, serving
from node_example import NODE_EXAMPLE, require_node, started

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "own-simulator.md").read_text()
SMALL = "--max-steps", "200", "--eval-episodes", "2"

# For each block of commands in turn, words that it must print.
EXPECTED = [
    "1 feature: obs0",
    "2 features: stock, day",
    "recall of harbour",
    "ball_place_0, ball_place_1, paddle",
    "Ready to train on (failed: 0, warnings: 0)",
    "-missed - 0.05*held",
]
BLOCKS = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)


@pytest.mark.parametrize(
    ("block", "words"), list(zip(BLOCKS, EXPECTED, strict=True)), ids=range(len(EXPECTED))
)
def test_the_commands_work(block, words, tmp_path):
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).write_text(code)
    shutil.copytree(ROOT / "examples" / "dispatch", tmp_path / "examples" / "dispatch")
    (tmp_path / "examples" / "node").symlink_to(NODE_EXAMPLE)

    with ExitStack() as servers:
        folder, printed = tmp_path, ""
        addresses = {"10000": servers.enter_context(serving(Catch()))}
        for line in block.splitlines():
            command = shlex.split(re.sub(r"localhost:(\d+)", lambda m: addresses[m[1]], line))
            if command[0] == "shail":
                small = SMALL if command[1] == "train" else ()
                command = [sys.executable, "-m", "shail_cli", *command[1:], *small]
            match command:
                case ["cd", path]:
                    folder /= path
                case ["npm", "ci", "--prefix", "examples/node"]:
                    require_node()  # Tests install nothing. CI runs this very line before them.
                case [*server, "--port", port, "&"]:
                    free = [*server, "--port", "0"]
                    addresses[port] = servers.enter_context(started(free, cwd=folder))
                case _:
                    done = subprocess.run(
                        command, cwd=folder, capture_output=True, text=True, timeout=120
                    )
                    assert done.returncode == 0, done.stdout + done.stderr
                    printed += done.stdout
    assert words in printed


def test_the_guides_simulation_runs():
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], namespace)
    shop, signals = namespace["shop"], []

    def decide(features, legal):
        assert features.keys() == shop.features.keys()
        return (legal or shop.actions)[-1]

    shop.run(decide, lambda **amounts: signals.append(list(amounts)), seed=0)
    assert signals == [shop.signals] * 30

"""Runs the commands of docs/own-simulator.md, on free ports and with small budgets."""

import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from commands import in_this_process
from mock_dm_server import Catch, serving
from node_example import NODE_EXAMPLE, require_node, started
from serving import SHAIL
from shail import conformance

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "own-simulator.md").read_text()
SMALL = "--policy linear --updates-per-step 0 --max-steps 200 --eval-episodes 2"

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
def test_the_commands_work(block, words, tmp_path, monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL):
        (tmp_path / name).write_text(code)
    shutil.copytree(ROOT / "examples" / "dispatch", tmp_path / "examples" / "dispatch")
    (tmp_path / "examples" / "node").symlink_to(NODE_EXAMPLE)

    with ExitStack() as servers:
        folder, printed = tmp_path, ""
        addresses = {"10000": servers.enter_context(serving(Catch()))}
        for line in block.splitlines():
            command = shlex.split(re.sub(r"localhost:(\d+)", lambda m: addresses[m[1]], line))
            match command:
                case ["cd", path]:
                    folder /= path
                case ["npm", "ci", "--prefix", "examples/node"]:
                    require_node()  # Tests install nothing. CI runs this very line before them.
                case [program, *arguments, "--port", port, "&"]:
                    free = [
                        *(SHAIL if program == "shail" else [program]),
                        *arguments,
                        "--port",
                        "0",
                    ]
                    addresses[port] = servers.enter_context(started(free, cwd=folder))
                case ["shail", "train", *arguments]:
                    printed += in_this_process(folder, "train", *arguments, *SMALL.split()).stdout
                case ["shail", *arguments]:
                    printed += in_this_process(folder, *arguments).stdout
                case _:
                    pytest.fail(f"This test does not know how to run: {line}")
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

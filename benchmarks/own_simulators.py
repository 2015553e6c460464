"""Cloning against SHAIL on the examples. examples/node needs its `npm ci`.

python benchmarks/own_simulators.py [--seeds 10] [--max-steps N]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import numpy as np

import shail
from processes import serving
from shail.experiments.curves import estimate
from shail_protocol.plugins import load_code
from tables import print_header, print_row

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def dispatch(seeds: range, max_steps: int | None) -> Iterator[shail.Run]:
    with (
        chdir(EXAMPLES / "dispatch"),
        shail.connect("service:dispatch") as sim,
        tempfile.TemporaryDirectory() as folder,
    ):
        for seed in seeds:
            log = Path(folder, "log.csv")
            log.write_bytes(subprocess.check_output([sys.executable, "dispatcher.py", str(seed)]))
            demos = shail.load_demonstrations(log, sim)
            yield shail.train(sim, demos, seed=seed, max_steps=max_steps)


def node(seeds: range, max_steps: int | None) -> Iterator[shail.Run]:
    with (
        serving("node", EXAMPLES / "node" / "server.js", "--port", 0) as (address, _),
        shail.connect("greenhouse", address) as sim,
    ):
        for seed in seeds:
            yield shail.train(sim, sim.demonstrate(10, seed=seed), seed=seed, max_steps=max_steps)


def game(seeds: range, max_steps: int | None) -> Iterator[shail.Run]:
    with (
        chdir(EXAMPLES / "game"),
        shail.connect("gym:runner:Runner-v0") as sim,
        tempfile.TemporaryDirectory() as folder,
    ):
        for seed in seeds:
            play = Path(folder, f"{seed}.csv")
            subprocess.run([sys.executable, "player.py", play, "450", str(seed)], check=True)
            demos = shail.load_demonstrations(play, sim)
            yield shail.train(sim, demos, "-crash", seed=seed, max_steps=max_steps)


def taxi(seeds: range, max_steps: int | None) -> Iterator[shail.Run]:
    with chdir(EXAMPLES / "taxi"), shail.connect("gym:Taxi-v4") as sim:
        expert, shaping = load_code("research:expert"), load_code("research:progress")
        for seed in seeds:
            demos = sim.demonstrate(200, expert, seed)
            yield shail.train(sim, demos, shaping, seed=seed, max_steps=max_steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--max-steps", type=int)
    flags = parser.parse_args()
    print_header("Example", "Cloning", "SHAIL", "Gain")
    for example in game, taxi, dispatch, node:
        results = [
            run.summary.results for run in example(range(1000, 1000 + flags.seeds), flags.max_steps)
        ]
        cloned, ours = (np.array([r[who].score for r in results]) for who in ("il", "policy"))
        print_row(example.__name__, *(estimate(list(s)) for s in (cloned, ours, ours - cloned)))


if __name__ == "__main__":
    main()

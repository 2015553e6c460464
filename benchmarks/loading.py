"""How long a million pairs take to load and to train on, and `predict` on one observation.

python benchmarks/loading.py [--env cartpole] [--pairs 1000000]
"""

import argparse
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import shail
from processes import cost_of


def time_loading(sim: shail.Simulator, folder: Path) -> None:
    demos = shail.load_demonstrations(folder / "pairs.csv", sim)
    np.savez(folder / "pairs.npz", obs=demos.features, actions=demos.actions)
    for path in folder / "pairs.csv", folder / "pairs.npz":
        started = time.perf_counter()
        count = len(shail.load_demonstrations(path, sim))
        seconds, megabytes = time.perf_counter() - started, path.stat().st_size / 1e6
        print(f"load {count:,} pairs from {path.name} ({megabytes:.0f} MB): {seconds:.2f} s")


def time_prediction(sim: shail.Simulator) -> None:
    """The best of 9 timings of 2,000 calls, for policies cloned from 100 pairs."""
    demos = sim.demonstrate(100)
    observation = demos.features[0].astype(np.float32)
    for name in "linear", "poly2", "rbf", "network":
        kind, features = ("network", "linear") if name == "network" else ("linear", name)
        policy = shail.train(
            sim, demos, method="il", policy=kind, features=features, eval_episodes=0
        ).policy
        timings = timeit.repeat(partial(policy.predict, observation), number=2000, repeat=9)
        print(f"predict, {name}: {min(timings) / 2000 * 1e6:.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="cartpole")
    parser.add_argument("--pairs", type=int, default=1_000_000)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cost_of("demos", flags.env, "--pairs", flags.pairs, "-o", "pairs.csv", folder=folder)
        print("shail train:", cost_of("train", flags.env, "--demos", "pairs.csv", folder=folder))
        with shail.connect(flags.env) as sim:
            time_loading(sim, Path(folder))
            time_prediction(sim)


if __name__ == "__main__":
    main()

"""Time and memory of each command and Python call, at a usual size and at ten times each side.

python benchmarks/scaling.py [commands] [python] [episodes] [--pairs 100] [--features 10] ...
"""

import argparse
import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np

import adjustable
import shail
from processes import SHAIL, Cost, cost_of, serving
from shail.export import export_onnx
from tables import print_header, print_row

SEED = 1000
EXPERT = "adjustable:expert"
TRAINING_EPISODES = 100
"""The limit on a training's steps, in horizons, so that every size is given the same job."""
LEAST_SECONDS = 0.05
"""A quicker call is repeated for this long."""

type Costs = Iterator[tuple[str, Cost]]


class Size(NamedTuple):
    pairs: int = 100
    features: int = 10
    actions: int = 3
    horizon: int = 100
    episodes: int = 20

    @property
    def options(self) -> dict[str, int]:
        sides = {"features": self.features, "actions": self.actions}
        return sides | {"max_episode_steps": self.horizon}

    @property
    def max_steps(self) -> int:
        return TRAINING_EPISODES * self.horizon


def commands(size: Size, folder: Path) -> Costs:
    """Each as a whole process. Later ones use what earlier ones wrote."""
    task = [adjustable.NAME, *(f"--env-option={key}={n}" for key, n in size.options.items())]
    csv, run = folder / "pairs.csv", folder / "run"
    teacher = f"--expert={EXPERT}", f"--seed={SEED}"
    limits = f"--max-steps={size.max_steps}", f"--eval-episodes={size.episodes}"
    lines: list[list[object]] = [
        ["describe", *task],
        ["demos", *task, *teacher, f"--pairs={size.pairs}", "-o", csv],
        ["train", *task, *teacher, *limits, "--demos", csv, "-o", run],
        ["evaluate", run, "--env", adjustable.NAME],
        ["view", run, "--speed=32", "--save", folder / "film.gif"],
        ["export", run, "-o", folder / "policy.onnx"],
        ["experiment", experiment_file(size, folder), "--workers=1", "-o", folder / "curves"],
    ]
    for line in lines:
        yield f"shail {line[0]}", cost_of(*line)
    started = time.perf_counter()
    with serving(*SHAIL, "serve", *task, "--port=0") as (address, server):
        yield "shail serve", Cost(time.perf_counter() - started, server.memory_info().rss / 1e6)
        yield "shail check", cost_of("check", address)


def experiment_file(size: Size, folder: Path) -> Path:
    keys = {
        "environment": adjustable.NAME,
        "expert": EXPERT,
        "pairs": [size.pairs],
        "methods": ["shail"],
        "repeats": 1,
        "seed": SEED,
        "max_steps": size.max_steps,
        "eval_episodes": size.episodes,
        **{f"options.{key}": value for key, value in size.options.items()},
    }
    path = folder / "experiment.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
    return path


def python(size: Size, folder: Path) -> Costs:
    """Each public call, in this process."""

    def connect() -> shail.Simulator:
        return shail.connect(adjustable.NAME, options=size.options)

    def train() -> shail.Run:
        return shail.train(
            sim, demos, max_steps=size.max_steps, eval_episodes=size.episodes, seed=SEED
        )

    def fit(features: str) -> shail.Run:
        return shail.train(sim, demos, method="il", features=features, eval_episodes=0, seed=SEED)

    with connect() as sim:
        demos = sim.demonstrate(size.pairs, adjustable.expert, SEED)
        run, csv, npz = train(), folder / "pairs.csv", folder / "pairs.npz"
        np.savez(npz, obs=demos.features, actions=demos.actions)
        calls: dict[str, Callable[[], object]] = {
            "connect": lambda: connect().close(),
            "sim.demonstrate": lambda: sim.demonstrate(size.pairs, adjustable.expert, SEED),
            "Demonstrations": lambda: shail.Demonstrations(demos.features, demos.actions, sim=sim),
            "demos.save": lambda: demos.save(csv, sim.environment, force=True),
            "load_demonstrations, CSV": lambda: shail.load_demonstrations(csv, sim),
            "load_demonstrations, npz": lambda: shail.load_demonstrations(npz, sim),
            "train": train,
            "train, fit alone": lambda: fit("linear"),
            "train, fit alone, rbf": lambda: fit("rbf"),
            "evaluate": lambda: shail.evaluate(sim, run),
            "run.save": lambda: run.save(folder / "run", force=True),
            "load_run": lambda: shail.load_run(folder / "run"),
            "load_policy": lambda: shail.load_policy(folder / "run"),
            "policy.predict": lambda: run.policy.predict(demos.features),
            "policy.predict_proba": lambda: run.policy.predict_proba(demos.features),
            "policy.act": lambda: run.policy.act(demos.features),
            "export_onnx": lambda: export_onnx(run.policy, folder / "policy.onnx", force=True),
        }
        for name, call in calls.items():
            yield name, cost_of_call(call)


def cost_of_call(call: Callable[[], object]) -> Cost:
    """The first call traces memory, which is slow, and warms up. Later ones are timed."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    started, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < LEAST_SECONDS:
        call()
        count += 1
    return Cost(seconds / count, peak / 1e6)


def print_growth(work: Callable[[Size, Path], Costs], usual: Size) -> None:
    """A row for each piece of work: its usual cost, then the ratios of time and of memory."""

    def measure(size: Size) -> dict[str, Cost]:
        with tempfile.TemporaryDirectory() as folder:
            return dict(work(size, Path(folder)))

    larger = [measure(usual._replace(**{side: 10 * n})) for side, n in usual._asdict().items()]
    print_header("", "Seconds", "MB", *(f"10 × {side}" for side in Size._fields))
    for name, (seconds, megabytes) in measure(usual).items():
        costs = (found[name] for found in larger)
        ratios = (f"{c.seconds / seconds:.1f} / {c.megabytes / megabytes:.1f}" for c in costs)
        print_row(f"`{name}`", f"{seconds:.2g}", f"{megabytes:.3g}", *ratios)


def print_many_episodes() -> None:
    """Memory must stay flat, whether the simulator sends episodes' totals or all their steps."""
    shapings = {"totals": "balanced - steps_lost", "every step": "-abs(x)"}
    print_header("`shail evaluate` on cart-pole", "100,000 episodes", "1,000,000", "Ratios")
    with tempfile.TemporaryDirectory() as folder:
        for (name, shaping), horizon in zip(shapings.items(), (500, 50), strict=True):
            flags = f"--shaping={shaping}", f"--horizon={horizon}", f"--seed={SEED}"
            cost_of("train", "cartpole", "--method=il", *flags, "-o", name, folder=folder)
            few, many = (
                cost_of("evaluate", name, "--episodes", n, folder=folder) for n in (10**5, 10**6)
            )
            ratios = f"{many.seconds / few.seconds:.1f} / {many.megabytes / few.megabytes:.1f}"
            print_row(f"{name}, horizon {horizon}", few, many, ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["commands", "episodes", "python"])
    for side, usual in Size()._asdict().items():
        parser.add_argument(f"--{side}", type=int, default=usual)
    flags = parser.parse_args()
    size = Size(*(getattr(flags, side) for side in Size._fields))
    tables: dict[str, Callable[[], None]] = {
        "commands": lambda: print_growth(commands, size),
        "episodes": print_many_episodes,
        "python": lambda: print_growth(python, size),
    }
    if not set(flags.tables) <= tables.keys():
        parser.error(f"The tables are {', '.join(tables)}.")
    print(f"The usual size is {size}. Ratios are of time / of peak memory.")
    with chdir(Path(__file__).parent):  # Where the simulators find `adjustable`.
        for name in flags.tables:
            tables[name]()


if __name__ == "__main__":
    main()

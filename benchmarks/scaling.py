"""Time and memory of each feature, at a usual size and with each side ten times as large.

python benchmarks/scaling.py [growth] [start] [episodes] [--sides pairs replay] [--pairs 1000] ...
"""

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import adjustable
import shail
from processes import HERE, SHAIL, Cost, cost_of, serving
from shail.export import export_onnx, export_text
from tables import print_header, print_row

SEED, EPISODES = 1000, 10
UPDATES_PER_STEP = 0.25
"""Far fewer than usual. They cost the same at every step, and would hide what does not."""
LEAST_SECONDS = 0.05
"""A quicker call is repeated for this long."""

type Costs = Iterator[tuple[str, Cost]]

_called = set[str]()
"""A call's very first run imports modules, so it is not measured."""


class Size(NamedTuple):
    pairs: int = 100
    features: int = 10
    parts: int = 2
    candidates: int = 4
    horizon: int = 20
    replay: int = 1000
    """The steps of training, all of which it keeps."""


class Task(NamedTuple):
    size: Size
    has_lists: bool = False

    @property
    def name(self) -> str:
        return f"gym:adjustable:{'Offers' if self.has_lists else 'Thrusters'}-v0"

    @property
    def expert(self) -> Any:
        return adjustable.take_nearest if self.has_lists else adjustable.thrust_home

    @property
    def options(self) -> dict[str, int]:
        sides = "features", "candidates" if self.has_lists else "parts"
        limit = {"max_episode_steps": self.size.horizon}
        return {side: getattr(self.size, side) for side in sides} | limit


def commands(task: Task, folder: Path) -> Costs:
    """Each as a whole process. They leave runs in the folder."""
    env = [task.name, *(f"--env-option={key}={n}" for key, n in task.options.items())]
    teacher = f"--expert=adjustable:{task.expert.__name__}", f"--pairs={task.size.pairs}"
    limits = f"--max-steps={task.size.replay}", f"--eval-episodes={EPISODES}", f"--seed={SEED}"
    train = "train", *env, *teacher, *limits, f"--updates-per-step={UPDATES_PER_STEP}"
    run = folder / "network"
    yield "`shail train --policy network`", cost_of(*train, "--policy=network", "-o", run)
    if not task.has_lists:
        tree = "--method=il", "--policy=tree", "-o", folder / "tree"
        yield "`shail train --method il --policy tree`", cost_of(*train, *tree)
    yield "`shail evaluate`", cost_of("evaluate", run, "--env", task.name)
    yield "`shail ask`", cost_of("ask", run, "--env", task.name, "-o", folder / "questions.csv")
    yield "`shail export`", cost_of("export", run, "-o", folder / "policy.onnx")
    with serving(*SHAIL, "serve", *env, "--port=0") as (address, _):
        yield "gRPC: `shail check`", cost_of("check", address)


def python(task: Task, folder: Path) -> Costs:
    """Each call, in this process."""
    with shail.connect(task.name, options=task.options) as sim:
        demonstrate = partial(sim.demonstrate, task.size.pairs, task.expert, SEED)
        demos, run, csv = demonstrate(), shail.load_run(folder / "network"), folder / "pairs.csv"
        train = partial(shail.train, sim, demos, policy="linear", eval_episodes=0, progress=False)
        calls: dict[str, Callable[[], object]] = {
            "gRPC: `sim.demonstrate`": demonstrate,
            "gRPC: `evaluate`": lambda: shail.evaluate(sim, run),
            "`demos.save`": lambda: demos.save(csv, sim.environment, force=True),
            "`load_demonstrations`": lambda: shail.load_demonstrations(csv, sim),
            "`train`, linear": partial(train, max_steps=task.size.replay, updates_per_step=0),
            "`compare`": lambda: shail.compare(sim, {"first": run, "second": run}),
            "`ask`": lambda: shail.ask(sim, run),
            "`run.save`": lambda: run.save(folder / "copy", force=True),
            "`load_run`": lambda: shail.load_run(folder / "copy"),
            "`export_onnx`": lambda: export_onnx(run, folder / "policy.onnx", force=True),
        }
        if not task.has_lists:
            tree = shail.load_policy(folder / "tree")
            never = f"{sim.environment.action_parts[0].name} == 0 and obs0 > 9"
            calls |= {
                "`export_text`": lambda: export_text(tree, folder / "tree.sql", force=True),
                "`policy.predict`": lambda: run.policy.predict(demos.features),
                "Cloning, with a history and a rule": partial(
                    train, method="il", history=2, never=never, drop_forbidden=True
                ),
            }
        for name, call in calls.items():
            if name not in _called:
                _called.add(name)
                call()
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


def measure(task: Task) -> dict[str, Cost]:
    print(f"Measuring {task}", file=sys.stderr)
    with TemporaryDirectory() as folder:
        return dict(commands(task, Path(folder))) | dict(python(task, Path(folder)))


def print_growth(size: Size, sides: list[str]) -> None:
    """A row for each piece of work: its usual cost, then the ratios of time and of memory."""
    usual, columns = measure(Task(size)), []
    for side in sides:
        has_lists = side == "candidates"
        small = measure(Task(size, has_lists)) if has_lists else usual
        large = measure(Task(size._replace(**{side: 10 * getattr(size, side)}), has_lists))
        columns.append({name: ratios(cost, small[name]) for name, cost in large.items()})
    print_header("", "Seconds", "MB", *(f"10 × {side}" for side in sides))
    for name, (seconds, megabytes) in usual.items():
        print_row(name, f"{seconds:.3g}", f"{megabytes:.3g}", *(c.get(name) for c in columns))


def ratios(large: Cost, small: Cost) -> str:
    return f"{large.seconds / small.seconds:.1f} / {large.megabytes / small.megabytes:.1f}"


def print_start() -> None:
    """The same training twice, with caches for JAX and Numba that are empty at first."""
    task = Task(Size())
    command = "train", task.name, "--horizon=20", "--expert=adjustable:thrust_home"
    flags = "--policy=network", "--max-steps=400", "--eval-episodes=0", "--force"
    with TemporaryDirectory() as empty:
        caches = {"XDG_CACHE_HOME": empty, "NUMBA_CACHE_DIR": empty}
        cold, warm = (cost_of(*command, *flags, "-o", f"{empty}/run", **caches) for _ in range(2))
    print_header("`shail train` with a network", "Cold", "Warm", "Longer by", "Target")
    seconds = cold.seconds, warm.seconds, cold.seconds - warm.seconds
    print_row("400 steps", *(f"{each:.1f} s" for each in seconds), "≤ 15 s")


def print_many_episodes() -> None:
    """Memory must stay flat, whether the simulator sends episodes' totals or all their steps."""
    shapings = {"totals": "balanced - steps_lost", "every step": "-abs(x)"}
    print_header("`shail evaluate` on cart-pole", "100,000 episodes", "1,000,000", "Ratios")
    with TemporaryDirectory() as folder:
        for (name, shaping), horizon in zip(shapings.items(), (500, 50), strict=True):
            flags = f"--shaping={shaping}", f"--horizon={horizon}", f"--seed={SEED}"
            clone = "--method=il", "--policy=linear"
            cost_of("train", "cartpole", *clone, *flags, "-o", name, folder=folder)
            few, many = (
                cost_of("evaluate", name, "--episodes", n, folder=folder) for n in (10**5, 10**6)
            )
            print_row(f"{name}, horizon {horizon}", few, many, ratios(many, few))


def main() -> None:
    names = ["growth", "start", "episodes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=names)
    parser.add_argument("--sides", nargs="*", choices=Size._fields, default=Size._fields)
    for side, usual in Size()._asdict().items():
        parser.add_argument(f"--{side}", type=int, default=usual)
    flags = parser.parse_args()
    size = Size(*(getattr(flags, side) for side in Size._fields))
    tables = partial(print_growth, size, flags.sides), print_start, print_many_episodes
    with chdir(HERE):  # Where the simulators find `adjustable`.
        for name in flags.tables or names:
            tables[names.index(name)]()


if __name__ == "__main__":
    main()

"""Return against simulator steps on CartPole-v1, for shail's methods and for PPO.

python benchmarks/learning.py [--seeds 6] [-o docs/figures/steps.png]
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

import shail
import teachers
from gym_targets import FIRST_SEED, play
from peers.common import CORES
from processes import HERE, Unavailable, run_peer

TASK, PAIRS, GOAL = "CartPole-v1", 25, 475
BUDGETS = {
    "shail": (500, 1000, 2500, 5000, 10_000, 20_000, 50_000),
    "shail-paper": (2500, 10_000, 50_000, 200_000),
}
PPO_STEPS = 30_000


class Point(NamedTuple):
    steps: float
    """The mean of the steps that training took."""
    returns: list[float]
    """For each seed."""


def trained(sim: shail.Simulator, method: str, budget: int, seeds: range) -> Point:
    """From the teacher's pairs, with `--max-steps` as the budget, scored in plain Gymnasium."""
    steps, returns = [], []
    for seed in seeds:
        demos = sim.demonstrate(PAIRS, teachers.cartpole, seed)
        run = shail.train(sim, demos, method=method, seed=seed, max_steps=budget, eval_episodes=0)
        steps.append(run.summary.simulator_steps)
        returns.append(play(TASK, run.policy, seed)[0])
    return Point(float(np.mean(steps)), returns)


def ppo_curve(seeds: range) -> list[Point]:
    def learn(seed: int) -> dict[str, Any]:
        return run_peer("learners", "learn_ppo", "--seed", seed, "--steps", PPO_STEPS)[1]

    with ThreadPoolExecutor(CORES) as threads:
        runs = list(threads.map(learn, seeds))
    by_stretch = np.transpose([run["returns"] for run in runs]).tolist()
    return list(map(Point, runs[0]["steps"], by_stretch))


def draw(curves: dict[str, list[Point]], cloning: float, seeds: int) -> Figure:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        steps, returns = [p.steps for p in points], np.array([p.returns for p in points])
        (line,) = axes.plot(steps, returns.mean(axis=1), marker="o", markersize=4, label=name)
        spread = returns.min(axis=1), returns.max(axis=1)
        axes.fill_between(steps, *spread, color=line.get_color(), alpha=0.12, linewidth=0)
    axes.axhline(cloning, color="grey", linestyle="--", label=f"cloning, {PAIRS} pairs")
    axes.axhline(GOAL, color="black", linestyle=":", linewidth=1, label=f"solved, {GOAL}")
    axes.set(xscale="log", xlabel="Simulator steps taken", ylabel="Return", ylim=(0, 515))
    axes.set_title(f"{TASK}: mean and range of {seeds} seeds")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("-o", type=Path, default=HERE.parent / "docs" / "figures" / "steps.png")
    flags = parser.parse_args()
    seeds, curves = range(FIRST_SEED, FIRST_SEED + flags.seeds), {}
    with shail.connect(f"gym:{TASK}") as sim:
        cloning = float(np.mean(trained(sim, "il", 1, seeds).returns))
        for method, budgets in BUDGETS.items():
            points = map(partial(trained, sim, method, seeds=seeds), budgets)
            curves[f"{method}, {PAIRS} pairs"] = list(points)
    try:
        curves["PPO, no pairs"] = ppo_curve(seeds)
    except Unavailable as reason:
        print(f"PPO is left out: {reason}")
    for name, curve in curves.items():
        print(f"{name}:", "; ".join(f"{p.steps:,.0f}: {np.mean(p.returns):.0f}" for p in curve))
    draw(curves, cloning, len(seeds)).savefig(flags.o, dpi=130)


if __name__ == "__main__":
    main()

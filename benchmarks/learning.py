"""Return against simulator steps on CartPole-v1, for shail's methods and for PPO.

python benchmarks/learning.py [--seeds 6] [-o runs/steps.png]
"""

import argparse
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

import shail
import teachers
from gym_targets import FIRST_SEED, play
from peers.common import CORES
from processes import HERE, Unavailable, run_peer
from shail.experiments.description import find_file
from shail.problem import Found, Problem
from shail.simulation.budget import Budget
from shail.solvers.paper import PUBLISHED
from shail.solvers.paper.optimizer import Tuning
from shail_protocol.episodes import Floats

TASK, PAIRS, GOAL = "CartPole-v1", 25, 475
BUDGETS = 1000, 2000, 2500, 3000, 3500, 5000, 10_000, 50_000
PAPER_BUDGETS = 10_000, 30_000, 60_000, 120_000, 250_000
PPO_STEPS = 30_000


class Point(NamedTuple):
    steps: float
    """The mean of the steps that training took."""
    returns: list[float]
    """For each seed that gave a policy. The published method may find none that is feasible."""

    @property
    def summary(self) -> tuple[float, float, float]:
        """The mean, least and greatest return."""
        returns = self.returns or [np.nan]
        return float(np.mean(returns)), min(returns), max(returns)


def trained(sim: shail.Simulator, method: str, budget: int, seeds: range) -> Point:
    """From the teacher's pairs, with `--max-steps` as the budget, scored in plain Gymnasium."""
    steps, returns = [], []
    for seed in seeds:
        demos = sim.demonstrate(PAIRS, teachers.cartpole, seed)
        run = shail.train(sim, demos, method=method, seed=seed, max_steps=budget, eval_episodes=0)
        steps.append(run.summary.simulator_steps)
        returns.append(play(TASK, run.policy, seed)[0])
    return Point(float(np.mean(steps)), returns)


def paper_curve(sim: shail.Simulator, seeds: range) -> list[Point]:
    """What shail-paper holds as it passes each budget, tuned as in the cart-pole experiments.

    It pays a round trip for each step, so all seeds train at once, and only once.
    """
    problems = [_posed(sim, seed) for seed in seeds]
    published = tomllib.loads(find_file("cartpole-e1").read_text())["published"]
    held: dict[int, dict[int, Found]] = {budget: {} for budget in PAPER_BUDGETS}
    for findings in PUBLISHED["shail-paper"].together(problems, msgspec.convert(published, Tuning)):
        for index, found in enumerate(findings):
            for budget in PAPER_BUDGETS:
                if found and problems[index].budget.steps <= budget:
                    held[budget][index] = found
    return [
        Point(
            float(np.mean([min(problem.budget.steps, budget) for problem in problems])),
            [play(TASK, problems[k].policy(found.weights), seeds[k])[0] for k, found in at.items()],
        )
        for budget, at in held.items()
    ]


def _posed(sim: shail.Simulator, seed: int) -> Problem:
    problems = []

    def keep(problem: Problem) -> Floats:
        problems.append(problem)
        return problem.start

    demos = sim.demonstrate(PAIRS, teachers.cartpole, seed)
    shaping = "reward - (501 - step) * terminated"  # A fall costs what its tuning assumes.
    shail.train(
        sim, demos, shaping, method=keep, seed=seed, reference="max-likelihood", eval_episodes=0
    )
    return replace(problems[0], budget=Budget())


def ppo_curve(seeds: range) -> list[Point]:
    def learn(seed: int) -> dict[str, Any]:
        return run_peer(
            "learners", "learn_ppo", "--seed", seed, "--steps", PPO_STEPS, "--stretch", 2048
        )[1]

    with ThreadPoolExecutor(CORES) as threads:
        runs = list(threads.map(learn, seeds))
    by_stretch = np.transpose([run["returns"] for run in runs]).tolist()
    return list(map(Point, runs[0]["steps"], by_stretch, strict=True))


def draw(curves: dict[str, list[Point]], cloning: float, seeds: int) -> Figure:
    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        steps = [point.steps for point in points]
        means, *spread = np.transpose([point.summary for point in points])
        (line,) = axes.plot(steps, means, marker="o", markersize=4, label=name)
        colour = line.get_color()
        axes.fill_between(steps, *spread, color=colour, alpha=0.12, linewidth=0)
        for point in points:
            if len(point.returns) < seeds:
                share = f"{len(point.returns)}/{seeds}"
                axes.text(point.steps, 4, share, color=colour, size=8, ha="center", va="bottom")
                axes.update_datalim([(point.steps, 0)])
    axes.axhline(cloning, color="grey", linestyle="--", label=f"cloning, {PAIRS} pairs")
    axes.axhline(GOAL, color="black", linestyle=":", linewidth=1, label=f"solved, {GOAL}")
    axes.set(xscale="log", xlabel="Simulator steps taken", ylabel="Return", ylim=(0, 515))
    axes.set_title(f"{TASK}: mean and range of {seeds} seeds (k/{seeds}: seeds with a policy)")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("-o", type=Path, default=HERE.parent / "runs" / "steps.png")
    flags = parser.parse_args()
    seeds, curves = range(FIRST_SEED, FIRST_SEED + flags.seeds), {}
    with shail.connect(f"gym:{TASK}") as sim:
        cloning = float(np.mean(trained(sim, "il", 1, seeds).returns))
        curves[f"shail, {PAIRS} pairs"] = [trained(sim, "shail", limit, seeds) for limit in BUDGETS]
        curves[f"shail-paper, {PAIRS} pairs"] = paper_curve(sim, seeds)
    try:
        curves["PPO, no pairs"] = ppo_curve(seeds)
    except Unavailable as reason:
        print(f"PPO is left out: {reason}")
    for name, curve in curves.items():
        print(f"{name}:", "; ".join(f"{p.steps:,.0f}: {p.summary[0]:.0f}" for p in curve))
    flags.o.parent.mkdir(exist_ok=True)
    draw(curves, cloning, len(seeds)).savefig(flags.o, dpi=130)


if __name__ == "__main__":
    main()

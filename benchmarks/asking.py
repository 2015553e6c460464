"""How many labels `il` needs to close 90% of the gap from random play to its teacher.

    python benchmarks/asking.py --plot docs/figures/asking.png

Three ways to get labels feed the same learner, linear cloning: `--ask`; the same loop with states
drawn at random from the policy's play, which is DAgger; and more of the teacher's own episodes.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter, ScalarFormatter
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

import shail
from shail.asking.choosing import Chooser, choose_questions
from shail.asking.loop import Asking, round_sizes
from shail.asking.visits import Visits
from shail.rewards.reward import shaping_reward
from shail.runs.evaluation import Judge
from shail.runs.progress import Progress
from shail.simulation.budget import Budget
from shail.solvers import clone
from shail_protocol.episodes import Integers
from suite.rows import ROWS
from tables import print_header, print_row

TASKS = "driving-e1", "cartpole-e2", "cartpole", "acrobot", "mountain-car"
REPORT_SEEDS = range(110, 115)
"""The choice of questions was tuned on seeds below these."""
FIRST_PAIRS, MOST_LABELS, WANTED = 2, 1500, 0.9
EPISODES, JUDGING_SEED = 20, 10**6
COLOURS = {"--ask": "#0072B2", "DAgger": "#009E73", "cloning": "#D55E00"}

type Learner = Iterator[tuple[int, shail.Policy]]
"""Gives the labels so far, and the policy that they make."""
type Curve = dict[int, list[float]]
"""From the labels to each seed's share of the gap."""


class Task:
    def __init__(self, sim: shail.Simulator, name: str) -> None:
        row, self._sim = ROWS[name], sim
        self._expert = _batched(row.teacher) if callable(row.teacher) else row.teacher
        self._shaping = shaping_reward(row.shaping, sim.environment)
        self._train = partial(
            shail.train, sim, shaping=row.shaping, method="il", policy="linear", eval_episodes=0
        )
        pairs = sim.demonstrate(FIRST_PAIRS, self._expert)
        episodes = 10 * EPISODES if sim.environment.cheap_steps else EPISODES
        uniform = self._train(
            pairs,
            method=lambda problem: 0 * problem.start,
            act="sample",
            eval_episodes=episodes,
            seed=JUDGING_SEED,
        )
        self._settings = uniform.settings
        self._judge = Judge(sim, uniform.settings, None, JUDGING_SEED, pairs)
        results: Any = uniform.summary.results
        self._random, self._teacher = results["policy"].score, results["expert"].score

    def share(self, policy: shail.Policy) -> float:
        score = self._judge.measure(policy, self._settings.eval_episodes, Budget()).score
        return float((score - self._random) / (self._teacher - self._random))

    def asking(self, seed: int, choose: Chooser) -> Learner:
        pairs = self._sim.demonstrate(FIRST_PAIRS, self._expert, seed)
        settings = replace(self._settings, method="il", act="auto", ask=MOST_LABELS, seed=seed)
        asking = Asking(
            self._sim, pairs, self._shaping, settings, self._expert, clone, None, choose
        )
        return zip(_label_counts(), asking.rounds(Progress()), strict=False)

    def cloning(self, seed: int) -> Learner:
        pairs = self._sim.demonstrate(MOST_LABELS, self._expert, seed)
        for labels in _label_counts():
            yield labels, self._train(pairs[:labels]).policy


def at_random(
    visits: Visits, labelled: shail.Demonstrations, count: int, rng: np.random.Generator
) -> Integers:
    return rng.choice(len(visits.decisions), count, replace=False)


def learning_curve(task: Task, learners: list[Learner]) -> Curve:
    """Up to the first round in which the seeds' mean is what is wanted."""
    curve: Curve = {}
    for together in zip(*learners, strict=True):
        labels = together[0][0]
        curve[labels] = [task.share(policy) for _, policy in together]
        if np.mean(curve[labels]) >= WANTED:
            break
    return curve


def labels_needed(curve: Curve) -> int | None:
    return next((labels for labels, shares in curve.items() if np.mean(shares) >= WANTED), None)


def print_table(curves: dict[str, dict[str, Curve]]) -> None:
    print_header("Task", *COLOURS, "Half of DAgger's", "A quarter of cloning's")
    for name, by_way in curves.items():
        needed = list(map(labels_needed, by_way.values()))
        ours, dagger, cloning = (labels or np.inf for labels in needed)
        met = ("yes" if ours <= most < np.inf else "**no**" for most in (dagger / 2, cloning / 4))
        print_row(name, *(labels or "never" for labels in needed), *met)


def plot(curves: dict[str, dict[str, Curve]], path: Path) -> None:
    figure = Figure((2.6 * len(curves), 3.1), layout="constrained")
    panels = figure.subplots(1, len(curves), sharey=True, squeeze=False)[0]
    for axes, (name, by_way) in zip(panels, curves.items(), strict=True):
        for way, curve in by_way.items():
            labels, shares = list(curve), np.array(list(curve.values()))
            axes.plot(labels, shares.mean(axis=1), ".-", color=COLOURS[way], label=way)
            quartiles = np.quantile(shares, [0.25, 0.75], axis=1)
            axes.fill_between(labels, *quartiles, color=COLOURS[way], alpha=0.15, linewidth=0)
        axes.axhline(WANTED, color="black", linestyle=":", linewidth=1)
        axes.set(title=name, xlabel="labels", xscale="log", ylim=(-0.1, 1.1))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.xaxis.set_minor_formatter("")
    panels[0].set_ylabel("score, from random to teacher")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=110)


def measure(name: str, seeds: list[int]) -> dict[str, Curve]:
    row = ROWS[name]
    with shail.connect(("" if isinstance(row.teacher, str) else "gym:") + row.environment) as sim:
        task = Task(sim, name)
        learners = (
            [task.asking(seed, choose_questions) for seed in seeds],
            [task.asking(seed, at_random) for seed in seeds],
            [task.cloning(seed) for seed in seeds],
        )
        return dict(zip(COLOURS, map(partial(learning_curve, task), learners), strict=True))


def _label_counts() -> list[int]:
    return list(np.cumsum([FIRST_PAIRS, *round_sizes(MOST_LABELS, FIRST_PAIRS)[:-1]]).tolist())


def _batched(teacher: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda features, legal: [teacher(None, state) for state in features]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(REPORT_SEEDS))
    parser.add_argument("--plot", type=Path)
    flags = parser.parse_args()
    with threadpool_limits(1):
        curves = {name: measure(name, flags.seeds) for name in flags.tasks}
    print_table(curves)
    if flags.plot:
        plot(curves, flags.plot)


if __name__ == "__main__":
    main()

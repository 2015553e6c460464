"""Return against steps, for every contestant on one task."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from race.heats import Outcome
from race.referee import GOAL, level
from race.standings import Field
from shail.experiments.plots import save_figure
from suite.rows import ROWS

FIRST_STEP = 100
"""Where the logarithmic axis begins. What came earlier is drawn there."""
STYLES = {
    "shail": ("#0072B2", "-"),
    "shail-no-limit": ("#0072B2", "--"),
    "cloning": ("#666666", "-."),
    "ppo": ("#E69F00", "-"),
    "ppo-no-pairs": ("#E69F00", "--"),
    "dqn": ("#D55E00", "-"),
    "sbx-dqn": ("#D55E00", "--"),
    "sac": ("#D55E00", "-"),
    "sbx-sac": ("#D55E00", "--"),
    "sbx-droq": ("#009E73", "-"),
    "sbx-crossq": ("#009E73", "--"),
    "sqil": ("#CC79A7", "-"),
}


def save_plot(path: Path, task: str, field: Field) -> None:
    figure = Figure(figsize=(8.5, 4.4), layout="constrained")
    axes, row, first = figure.subplots(), ROWS[task], next(iter(field.values()))[0]
    for name, runs in field.items():
        colour, form = STYLES[name]
        steps, returns = median_curve(runs)
        width = 2.6 if name.startswith("shail") else 1.3
        if name == "cloning":
            axes.axhline(returns[-1], color=colour, linestyle=form, linewidth=1, label=name)
            continue
        axes.step(steps, returns, form, where="post", color=colour, linewidth=width, label=name)
        arrived = returns[-1] >= first.goal
        axes.plot(steps[-1], returns[-1], "o" if arrived else "x", c=colour, clip_on=not arrived)
    label = f"{GOAL:.0%} of the way from\nrandom to teacher"
    axes.axhline(first.goal, color="black", linestyle=":", linewidth=1, label=label)
    axes.set(xscale="log", xlabel="simulator steps", ylabel="best return so far", xlim=FIRST_STEP)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], level(first.random, first.teacher, -0.3)))
    axes.set_title(f"{row.environment}, {row.pairs} demonstrated pairs (× stopped short)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    figure.legend(loc="outside right center", frameon=False)
    save_figure(path, figure)


def median_curve(runs: list[Outcome]) -> tuple[list[int], list[float]]:
    """The median over seeds of the best return so far, until that reaches the goal."""
    steps, returns = list[int](), list[float]()
    for count in sorted({max(point.steps, FIRST_STEP) for run in runs for point in run.curve}):
        held = [
            max((point.score for point in run.curve if point.steps <= count), default=run.random)
            for run in runs
        ]
        steps.append(count)
        returns.append(float(np.median(held)))
        if returns[-1] >= runs[0].goal:
            break
    return steps, returns

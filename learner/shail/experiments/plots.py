"""Learning curves as pictures."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from shail.common.storage import staged
from shail.experiments.curves import curve, main_measure, methods_of, pair_counts
from shail.experiments.jobs import Row

ACCURACIES = {"train_accuracy": "training accuracy", "test_accuracy": "test accuracy"}
VARIANCES = {
    "train_explained_variance": "training explained variance",
    "test_explained_variance": "test explained variance",
}
LEVELS = "expert", "rl"
"""They do not depend on the pairs, and are drawn as level lines."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_STYLES = {
    "shail": ("#0072B2", "o-"),
    "il": ("#D55E00", "s-"),
    "shail-paper": ("#56B4E9", "o--"),
    "il-paper": ("#E69F00", "s--"),
    "rl": ("#009E73", "-."),
    "expert": ("#000000", ":"),
}
_OTHER_STYLES = ("#CC79A7", "^-"), ("#666666", "v-"), ("#882255", "D-"), ("#999933", "P-")
_MOST_TICKS = 10


def save_curves(path: Path, title: str, rows: Sequence[Row]) -> None:
    """Panels for the agreement with the teacher, and one for the main measure."""
    main = main_measure(rows)
    measures = _agreements(rows) | {main: main.replace("_", " ")}
    figure = Figure(figsize=(1 + 4 * len(measures), 4.6), layout="constrained")
    figure.suptitle(f"{title}: means over repeats, with 95% confidence bands")
    styles = _styles(rows)
    panels = figure.subplots(1, len(measures))
    for axes, (measure, label) in zip(panels, measures.items(), strict=True):
        for method, style in reversed(styles.items()):  # The first ends up on top.
            _draw(axes, rows, method, measure, *style)
        _label_axes(axes, label, pair_counts(rows))
    handles = [axes.plot([], form, color=c, markersize=4)[0] for c, form in styles.values()]
    labels = [_legend_entry(rows, method) for method in styles]
    figure.legend(handles, labels, loc="outside lower center", ncols=3, frameon=False)
    save_figure(path, figure)


def save_figure(path: Path, figure: Figure) -> None:
    """As a PNG, in the look that all the plots share."""
    for axes in figure.axes:
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    with staged(path) as draft:
        figure.savefig(draft, dpi=110, format="png")


def _agreements(rows: Sequence[Row]) -> dict[str, str]:
    """Accuracies for an action's choices, and explained variances for its numbers."""
    if all(row.train_mean_error is None for row in rows):
        return ACCURACIES
    has_choices = any(row.train_accuracy is not None for row in rows)
    return ACCURACIES | VARIANCES if has_choices else VARIANCES


def _styles(rows: Sequence[Row]) -> dict[str, tuple[str, str]]:
    others = cycle(_OTHER_STYLES)
    return {method: _STYLES.get(method) or next(others) for method in methods_of(rows)}


def _draw(
    axes: Axes, rows: Sequence[Row], method: str, measure: str, colour: str, form: str
) -> None:
    if not (points := curve(rows, method, measure)):
        return
    means = np.array([point.mean for point in points.values()])
    spreads = np.array([point.interval or 0 for point in points.values()])
    low, high = means - spreads, means + spreads
    if measure in ACCURACIES:
        low, high = low.clip(0, 1), high.clip(0, 1)
    elif measure in VARIANCES:
        high = high.clip(max=1)
    if method in LEVELS:
        axes.axhline(means[0], color=colour, linestyle=form, linewidth=1.2)
        axes.axhspan(low[0], high[0], color=colour, alpha=0.1, linewidth=0)
        return
    axes.plot(list(points), means, form, color=colour, markersize=4)
    axes.fill_between(list(points), low, high, color=colour, alpha=0.12, linewidth=0)
    if len(points) == 1:  # A band needs two points.
        axes.vlines(list(points), low, high, color=colour, alpha=0.3, linewidth=6)


def _label_axes(axes: Axes, label: str, counts: list[int]) -> None:
    if not axes.lines:
        axes.text(0.5, 0.5, "not measured", ha="center", color="grey", transform=axes.transAxes)
        axes.set_yticks([])
    elif label in (ACCURACIES | VARIANCES).values():
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        low, high = axes.get_ylim()
        axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= min(high, 1 + 1e-9)])
    axes.set(xscale="log", xlabel="demonstrated pairs", title=label)
    if counts:
        ticks = counts[:: -(-len(counts) // _MOST_TICKS)]
        axes.set_xticks(ticks, [f"{count:,}" for count in ticks])
        axes.set_xlim(counts[0] / 1.2, counts[-1] * 1.2)


def _legend_entry(rows: Sequence[Row], method: str) -> str:
    """The method, its repeats, and how many of its cells the means leave out."""
    own = [row for row in rows if row.method == method]
    repeats, statuses = len({row.repeat for row in own}), Counter(row.status for row in own)
    notes = [f"{repeats} repeats" if repeats > 1 else "1 run"]
    notes += [
        f"{n} of {len(own)} cells {status}" for status, n in statuses.items() if status != "ok"
    ]
    return f"{method} ({', '.join(notes)})"

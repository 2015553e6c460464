"""Run the paper's experiments, draw their figures, and print the tables of docs/results.md.

python benchmarks/paper_results.py [--methods shail il rl] [--folder runs/paper]

Every method gets the pairs and repeats of the published ones. Finished cells are not run again.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from shail.experiments import bound
from shail.experiments.curves import Estimate, curve, estimate, pair_counts
from shail.experiments.description import PAPER, find_file, read_experiment
from shail.experiments.jobs import Row
from shail.experiments.plots import LEVELS, save_curves
from shail.experiments.running import run_experiment
from shail.solvers import METHODS
from tables import print_header, print_row

type Results = dict[str, list[Row]]
Line = Sequence[object]
TRAIN, TEST, SCORE = "train_accuracy", "test_accuracy", "score"
NEAR = 0.02
"""How far below another an accuracy may lie and still be "nearly as good"."""


class Claim(NamedTuple):
    """That `first` is as `expected` against `second`. SHAIL and IL mean either implementation."""

    text: str
    experiment: str
    measure: str
    first: str
    expected: Literal["above", "near", "not above"]
    second: str
    where: Literal["all", "fewest", "most"] = "all"
    second_experiment: str = ""


def superior(experiment: str, measure: str, what: str) -> list[Claim]:
    return [
        Claim(f"SHAIL beats {rival} in {what}", experiment, measure, "SHAIL", "above", rival)
        for rival in ("IL", "RL")
    ]


def as_in_figure_1(experiment: str) -> list[Claim]:
    return [
        Claim("SHAIL is near IL in training accuracy", experiment, TRAIN, "SHAIL", "near", "IL"),
        *superior(experiment, TEST, "test accuracy"),
        *superior(experiment, SCORE, "score"),
    ]


E1, WORDS, CLASH = "driving-e1", "handwriting", "driving-inconsistent"
CLAIMS = [
    *as_in_figure_1(E1),
    Claim("SHAIL is near the expert in training accuracy", E1, TRAIN, "SHAIL", "near", "expert"),
    Claim(
        "SHAIL leads in test accuracy with few pairs", E1, TEST, "SHAIL", "above", "IL", "fewest"
    ),
    Claim("SHAIL beats RL in training accuracy", E1, TRAIN, "SHAIL", "above", "RL"),
    Claim("IL beats RL in training accuracy", E1, TRAIN, "IL", "above", "RL"),
    Claim("RL starts out above IL in test accuracy", E1, TEST, "RL", "above", "IL", "fewest"),
    Claim("IL overtakes RL in test accuracy", E1, TEST, "IL", "above", "RL", "most"),
    *as_in_figure_1("driving-e2"),
    *as_in_figure_1("cartpole-e1"),
    *as_in_figure_1("cartpole-e2"),
    Claim("RL is poor: IL beats it from the start", WORDS, SCORE, "IL", "above", "RL", "fewest"),
    Claim("SHAIL has no early lead over IL", WORDS, SCORE, "SHAIL", "not above", "IL", "fewest"),
    Claim("SHAIL beats IL later on", WORDS, SCORE, "SHAIL", "above", "IL", "most"),
    Claim(
        "The conflict lowers SHAIL's score", "driving-e2", SCORE, "SHAIL", "above", "SHAIL"
    )._replace(second_experiment=CLASH),
    *as_in_figure_1(CLASH),
]
AS_PUBLISHED = {"SHAIL": "shail-paper", "IL": "il-paper", "RL": "rl", "expert": "expert"}
OURS = AS_PUBLISHED | {"SHAIL": "shail", "IL": "il"}


def cells(rows: Iterable[Row], method: str, measure: str) -> dict[tuple[int, int], float]:
    own = (row for row in rows if row.method == method and getattr(row, measure) is not None)
    return {(row.pairs, row.repeat): getattr(row, measure) for row in own}


def gaps(
    first: dict[tuple[int, int], float], second: dict[tuple[int, int], float], where: str = "all"
) -> Estimate | None:
    """The paired difference on shared cells. Each repeat, averaged over pairs, is one sample."""
    shared = first.keys() & second.keys()
    if shared and where != "all":
        count = (min if where == "fewest" else max)(pairs for pairs, _ in shared)
        shared = {cell for cell in shared if cell[0] == count}
    by_repeat = defaultdict(list)
    for cell in sorted(shared):
        by_repeat[cell[1]].append(first[cell] - second[cell])
    return estimate([float(np.mean(own)) for own in by_repeat.values()]) if shared else None


def verdict(claim: Claim, results: Results, methods: dict[str, str]) -> str:
    names = methods[claim.first], methods[claim.second]
    sources = claim.experiment, claim.second_experiment or claim.experiment
    sides = [cells(results[s], name, claim.measure) for s, name in zip(sources, names, strict=True)]
    for k in 0, 1:  # `rl` and the expert have one result, which stands for every cell.
        if names[k] in LEVELS and sides[k]:
            sides[k] = dict.fromkeys(sides[1 - k], float(np.mean(list(sides[k].values()))))
    gap = gaps(sides[0], sides[1], claim.where)
    if not gap or gap.interval is None:
        return "too few results"
    low, high = gap.mean - gap.interval, gap.mean + gap.interval
    holds, fails = {
        "above": (low > 0, high <= 0),
        "near": (low > -NEAR, high < -NEAR),
        "not above": (low <= 0, low > 0),
    }[claim.expected]
    return f"{'yes' if holds else '**no**' if fails else '*not shown*'}: {gap}"


def claims(results: Results) -> Iterator[Line]:
    yield "experiment", "the paper's claim", "as published", "`shail` and `il`"
    for claim in CLAIMS:
        verdicts = (verdict(claim, results, methods) for methods in (AS_PUBLISHED, OURS))
        yield claim.second_experiment or claim.experiment, claim.text, *verdicts


def references(results: Results) -> Iterator[Line]:
    yield "experiment", "expert's score", "`rl`'s score", "`rl`'s test accuracy"
    for name, rows in results.items():
        curves = curve(rows, "expert", SCORE), curve(rows, "rl", SCORE), curve(rows, "rl", TEST)
        yield name, *(next(iter(points.values()), None) for points in curves)


def scores(results: Results) -> Iterator[Line]:
    """`shail-paper`'s score is over the cells in which it found a policy."""
    yield (
        *("experiment", "pairs", "`il`", "`shail`", "gain", "steps"),
        *("`shail-paper`", "feasible", "its steps"),
    )
    for name, rows in results.items():
        for pairs in pair_counts(rows):
            own = [row for row in rows if row.pairs == pairs]
            il, ours, theirs = (
                curve(own, method, SCORE).get(pairs) for method in ("il", "shail", "shail-paper")
            )
            gain = gaps(cells(own, "shail", SCORE), cells(own, "il", SCORE))
            steps, its_steps = (
                curve(own, method, "simulator_steps").get(pairs)
                for method in ("shail", "shail-paper")
            )
            yield (
                *(name, pairs, il, ours, gain, steps and f"{steps.mean:,.0f}", theirs),
                theirs and its_steps and f"{theirs.repeats} of {its_steps.repeats}",
                its_steps and f"{its_steps.mean:,.0f}",
            )


def theorem(points: Sequence[bound.Point]) -> Iterator[Line]:
    yield "shaping", "rivals", "trajectories", "bound", "95% quantile", "mean error", "over bound"
    for p in points:
        if p.trajectories in (1, 16, 256):
            errors = (f"{error:.3f}" for error in (p.bound, p.quantile_error, p.mean_error))
            yield p.shaping, p.rivals, p.trajectories, *errors, f"{p.share_over_bound:.1%}"


def print_table(title: str, lines: Iterable[Line]) -> None:
    header, *body = lines
    print(f"## {title}")
    print_header(*header)
    for line in body:
        print_row(*line)
    print()


def results_of(name: str, methods: list[str], folder: Path) -> list[Row]:
    grid = read_experiment(find_file(name), {}).published
    keys = {"methods": methods, "pairs": grid.pairs, "repeats": grid.repeats}
    tally = run_experiment(name, keys, output=folder / name)
    if tally.failed:
        raise SystemExit(f"{tally.failed} cells failed. See results.csv in {tally.folder}.")
    return tally.rows[name]


def main() -> None:
    root = Path(__file__).parents[1]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--folder", type=Path, default=root / "runs/paper")
    parser.add_argument("--figures", type=Path, default=root / "docs/figures")
    flags = parser.parse_args()
    results = {name: results_of(name, flags.methods, flags.folder) for name in PAPER}
    for name, rows in results.items():
        save_curves(flags.figures / f"{name}.png", name, rows)
    points = bound.measure()
    bound.save_plot(flags.figures / bound.PLOT, points, bound.TRIALS)

    print_table("Scores", scores(results))
    print_table("Expert and rl", references(results))
    print_table("The paper's claims", claims(results))
    print_table("Theorem 1", theorem(points))


if __name__ == "__main__":
    main()

"""What `shail experiment` prints."""

import sys
from collections.abc import Sequence
from pathlib import Path

from shail.experiments.bound import PLOT as BOUND_PLOT
from shail.experiments.bound import Point
from shail.experiments.curves import curve, main_measure, methods_of, pair_counts
from shail.experiments.description import find_file
from shail.experiments.folder import PLOT, RESULTS
from shail.experiments.jobs import Row
from shail.experiments.running import Tally
from shail_cli.output import out, print_json, say, table
from shail_protocol.errors import ShailError


def status(tally: Tally) -> str:
    if not tally.cells:
        return "checking the experiment"
    text = f"{tally.done:,} of {tally.cells:,} cells"
    text += f", {tally.resumed:,} from an earlier run" if tally.resumed else ""
    return text + (f", {tally.failed:,} failed" if tally.failed else "")


def print_file(name: str) -> None:
    if name in ("paper", "bound"):
        raise ShailError(f"{name} has no file of its own. Try: shail experiment driving-e1 --show")
    sys.stdout.buffer.write(find_file(name).read_bytes())


def print_outcome(tally: Tally, as_json: bool) -> None:
    """Failed cells end the command with an error, once the rest is delivered."""
    if as_json:
        counts = {"cells": tally.cells, "resumed": tally.resumed, "failed": tally.failed}
        print_json({"folder": str(tally.folder), **counts, "results": tally.rows})
    else:
        for name, rows in tally.rows.items():
            _print_scores(name, rows)
        say(f"{status(tally)}. {RESULTS} and {PLOT} are under {tally.folder}")
    failures = [row for rows in tally.rows.values() for row in rows if row.status == "failed"]
    if failures:
        first = failures[0]
        raise ShailError(
            f"{len(failures)} of {tally.cells} cells failed, and the same command tries them "
            f"again. The first was {first.method} with {first.pairs} pairs, repeat "
            f"{first.repeat}. {first.error}"
        )


def _print_scores(name: str, rows: Sequence[Row]) -> None:
    measure = main_measure(rows)
    say(f"{name}: mean {measure.replace('_', ' ')} ± 95% interval")
    methods = [method for method in methods_of(rows) if method != "expert"]
    grid = table("pairs")
    for method in methods:
        grid.add_column(method, justify="right")
    for pairs in pair_counts(rows):
        grid.add_row(f"{pairs:,}", *(_summary(rows, method, pairs, measure) for method in methods))
    out.print(grid)
    if expert := _summary(rows, "expert", 0, measure):
        say(f"expert: {expert}\n")


def _summary(rows: Sequence[Row], method: str, pairs: int, measure: str) -> str:
    own = [row for row in rows if (row.method, row.pairs) == (method, pairs)]
    lines = [str(point) for point in curve(own, method, measure).values()]
    for kind in "infeasible", "endless", "failed":
        if count := sum(row.status == kind for row in own):
            lines.append(f"{count} {kind}")
    return "\n".join(lines)


def print_bound(folder: Path, points: Sequence[Point], as_json: bool) -> None:
    if as_json:
        print_json({"folder": str(folder), "results": [point._asdict() for point in points]})
        return
    grid = table("shaping", "trajectories", "rivals", "bound", "mean error", "95% quantile", "over")
    for shaping, trajectories, rivals, *errors, over in points:
        figures = (f"{error:.3f}" for error in errors)
        grid.add_row(shaping, str(trajectories), str(rivals), *figures, f"{over:.1%}")
    out.print(grid)
    say(f"{RESULTS} and {BOUND_PLOT} are under {folder}")

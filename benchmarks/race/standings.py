"""The race's tables: what each contestant took, and shail's best against the peers' best."""

from collections.abc import Iterator
from statistics import median
from typing import Literal, NamedTuple

from race.heats import OURS, Outcome
from shail.common.formatting import number
from tables import print_header, print_row

type Field = dict[str, list[Outcome]]
"""A task's outcomes, by contestant."""
type Measure = Literal["steps", "seconds"]

TARGETS: dict[Measure, int] = {"steps": 3, "seconds": 5}
"""How many times ours the best peer should take."""


class Taken(NamedTuple):
    """The median over seeds. Where it rests on a run that was stopped, the truth is higher."""

    value: float
    is_exact: bool
    contestant: str

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return figure if self.is_exact else f"> {figure}"


def taken(outcomes: list[Outcome], measure: Measure) -> Taken:
    ends = [(getattr(outcome.curve[-1], measure), outcome.arrived) for outcome in outcomes]
    least = median(value for value, _ in ends)
    most = median(value if arrived else float("inf") for value, arrived in ends)
    return Taken(least, least == most, outcomes[0].key[1])


def is_rival(outcomes: list[Outcome]) -> bool:
    """Not so a contestant that always ended by itself, short of the goal."""
    return any(outcome.arrived or outcome.was_stopped for outcome in outcomes)


def best(results: list[Taken]) -> Taken:
    """The least of those that arrived. If none did, the least that any may need."""
    return min(results, key=lambda result: (not result.is_exact, result.value))


def verdict(ours: Taken, peers: list[Taken], target: float) -> str:
    """A peer that was stopped early might yet have come within the target."""
    close = [peer for peer in peers if peer.value < target * ours.value]
    if ours.is_exact and not any(side.value for side in (ours, best(peers))):
        return "level"
    if not ours.is_exact or any(peer.is_exact for peer in close):
        return "**no**"
    return f"open: {', '.join(peer.contestant for peer in close)} stopped" if close else "yes"


def comparisons(field: Field) -> Iterator[tuple[object, ...]]:
    rivals = [runs for name, runs in field.items() if name not in OURS and is_rival(runs)]
    own = [field[name] for name in OURS if name in field]
    for measure, target in TARGETS.items() if rivals and own else ():
        peers = [taken(runs, measure) for runs in rivals]
        ours, theirs = best([taken(runs, measure) for runs in own]), best(peers)
        ratio = ""
        if ours.value and (ours.is_exact or theirs.is_exact):
            sign = "> " * (not theirs.is_exact) + "< " * (not ours.is_exact)
            ratio = f"{sign}{theirs.value / ours.value:.2f}"
        sides = (f"{side} ({side.contestant})" for side in (ours, theirs))
        yield measure, *sides, ratio, f"≥ {target}", verdict(ours, peers, target)


def print_standings(fields: dict[str, Field]) -> None:
    print_header("Task", "Measure", "shail", "Best peer", "Ratio", "Target", "Met")
    for task, field in fields.items():
        for cells in comparisons(field):
            print_row(task, *cells)
    print_header("Task", "Goal", "Contestant", "Seeds at goal", "Steps", "Seconds", "Best return")
    for task, field in fields.items():
        for name, runs in field.items():
            arrived = f"{sum(run.arrived for run in runs)} of {len(runs)}"
            highest = median(max(point.score for point in run.curve) for run in runs)
            costs = (taken(runs, each) if is_rival(runs) else "never" for each in TARGETS)
            print_row(task, number(runs[0].goal), name, arrived, *costs, number(highest))

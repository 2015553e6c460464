"""A line on standard error that says how far a command has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from threading import Event, Thread
from typing import TYPE_CHECKING

from rich.text import Text

from shail.simulation.budget import Budget
from shail_cli.output import err, say

if TYPE_CHECKING:
    from shail.runs.progress import Progress

_SECONDS_BETWEEN_LINES = 5
_USUAL_STEPS = 30_000
"""What the default solver tends to take, for an estimate of the time left."""


def training_status(progress: Progress) -> str:
    if progress.stopped_by == "interrupt":
        return "finishing the fit, to have a policy to save; Ctrl-C again gives up"
    if progress.stage != "searching":
        return progress.stage + pace(progress.budget)
    value = f", shaping value {progress.curve[-1][1]:.4g}" if progress.curve else ""
    return progress.stage + pace(progress.budget, _USUAL_STEPS) + value


def pace(budget: Budget, expected_steps: float = inf) -> str:
    """For the end of a status line: the steps so far, their rate, and the time left."""
    now = time.monotonic()
    if not budget.steps:
        return ""
    rate = budget.steps / (now - budget.started)
    steps_left = min(budget.max_steps, expected_steps) - budget.steps
    left = min(steps_left / rate, budget.deadline - now)
    estimate = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
    text = f", {budget.steps:,} steps at {rate:,.0f} a second"
    return text + (f", about {estimate} left" if 0 < left < inf else "")


@contextmanager
def showing(status: Callable[[], str]) -> Iterator[None]:
    """Keep a status on standard error: a live line on a terminal, else a line now and then."""
    done = Event()

    def watch() -> None:
        if not err.is_terminal:
            while not done.wait(_SECONDS_BETWEEN_LINES):
                say(status(), err)
            return
        with err.status("") as line:
            while not done.wait(0.1):
                line.update(Text(status()))

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()

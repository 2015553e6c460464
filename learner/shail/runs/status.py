"""A line that says how far a training has come, in a terminal or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import inf
from threading import Event, Thread
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from shail.common.formatting import number
from shail.simulation.budget import Budget

if TYPE_CHECKING:
    from shail.runs.progress import Progress


def training_status(progress: Progress) -> str:
    if progress.stopped_by == "interrupt":
        return "finishing the fit, to have a policy to save; Ctrl-C again gives up"
    if progress.stage != "searching":
        return progress.stage + pace(progress.budget)
    text = progress.stage + pace(progress.budget)
    if not progress.curve:
        return text
    first, best = (number(progress.curve[at][1]) for at in (0, -1))
    return f"{text}, shaping value {best} (cloning: {first})"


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


def showing_progress(progress: Progress) -> AbstractContextManager[None]:
    """Only where a person is watching. The line is gone afterwards."""
    console = Console(stderr=True)
    if console.is_jupyter:
        return _in_notebook(lambda: training_status(progress))
    if console.is_terminal:
        return in_terminal(lambda: training_status(progress), console)
    return nullcontext()


@contextmanager
def in_terminal(status: Callable[[], str], console: Console) -> Iterator[None]:
    with console.status("") as line, repeating(lambda: line.update(Text(status())), 0.1):
        yield


@contextmanager
def _in_notebook(status: Callable[[], str]) -> Iterator[None]:
    line = sys.modules["IPython.display"].DisplayHandle()
    line.display({"text/plain": status()}, raw=True)
    try:
        with repeating(lambda: line.update({"text/plain": status()}, raw=True), 0.5):
            yield
    finally:
        line.update({"text/plain": ""}, raw=True)


@contextmanager
def repeating(task: Callable[[], None], seconds: float) -> Iterator[None]:
    """On a thread of its own."""
    done = Event()

    def repeat() -> None:
        while not done.wait(seconds):
            task()

    thread = Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()

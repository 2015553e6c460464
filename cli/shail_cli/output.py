"""Tables and JSON on standard output, and progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from threading import Event, Thread
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shail.budget import Budget
from shail.run import Result
from shail.storage import to_json
from shail.text import printable


class _PlainConsole(Console):
    """Names come from users and simulators, so nothing in them is markup or a control code."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, stderr=stderr)

    def render_str(self, text: str, **how: Any) -> Text:
        return super().render_str(printable(text, keep="\n\t"), **how)


out, err = _PlainConsole(), _PlainConsole(stderr=True)

_SECONDS_BETWEEN_LINES = 5


def say(text: str, console: Console = out) -> None:
    console.print(text, soft_wrap=True)


def print_json(record: Any) -> None:
    sys.stdout.buffer.write(to_json(record) + b"\n")


def table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)


def print_results(results: Mapping[str, Result]) -> None:
    """A column for each player."""
    grid = table("")
    for name in results:
        grid.add_column(name, justify="right", no_wrap=True)
    rows: dict[str, Callable[[Result], str]] = {
        "score": lambda r: _estimate(r.score, r.score_ci),
        "shaping value": lambda r: _estimate(r.shaping_value, r.shaping_ci),
        "training accuracy": lambda r: _share(r.train_accuracy),
        "test accuracy": lambda r: _share(r.test_accuracy),
        "episode length": lambda r: _estimate(r.episode_length, None),
    }
    for label, cell in rows.items():
        grid.add_row(label, *map(cell, results.values()))
    actions = dict.fromkeys(action for result in results.values() for action in result.recall)
    if len(actions) <= 10:
        for action in actions:
            grid.add_row(
                f"recall of {action}", *(_share(r.recall.get(action)) for r in results.values())
            )
    out.print(grid)


def _estimate(value: float | None, interval: float | None) -> str:
    if value is None:
        return "-"
    digits = ".1f" if 1 <= abs(value) < 1e9 or value == 0 else ".3g"
    spread = digits if digits == ".1f" else ".1g"
    return f"{value:{digits}}" + ("" if interval is None else f" ± {interval:{spread}}")


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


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

"""Text, tables and JSON for the terminal."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shail.common.formatting import counted, estimate, number
from shail.common.storage import to_json
from shail.common.text import printable
from shail.runs.figures import (
    agreement_rows,
    detail_rows,
    difference_rows,
    safety_notes,
    safety_rows,
)
from shail.runs.results import Result, caveats_of

MOST_DETAILS = 12
"""Rows for single actions or parts. With more, they are left to the report."""


class _PlainConsole(Console):
    """Names come from users and simulators, so nothing in them is markup or a control code."""

    def __init__(self, stderr: bool = False) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, stderr=stderr)

    def render_str(self, text: str, **how: Any) -> Text:
        return super().render_str(printable(text, keep="\n\t"), **how)


out, err = _PlainConsole(), _PlainConsole(stderr=True)


def say(text: str, console: Console = out) -> None:
    console.print(text, soft_wrap=True)


def print_json(record: Any) -> None:
    sys.stdout.buffer.write(to_json(record) + b"\n")


def table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)


def print_results(results: Mapping[str, Result]) -> None:
    """A column for each player. All have played the same episodes."""
    grid = table("")
    for name in results:
        grid.add_column(name, justify="right", no_wrap=True)
    rows: dict[str, Callable[[Result], str]] = {
        "score": lambda r: estimate(r.score, r.score_ci),
        "shaping value": lambda r: estimate(r.shaping_value, r.shaping_ci),
        "episode length": lambda r: "never ends" if r.endless else number(r.episode_length),
    }
    for label, cell in rows.items():
        grid.add_row(label, *map(cell, results.values()))
    columns, details = results.values(), detail_rows(results.values())
    figures = difference_rows(columns) | agreement_rows(columns)
    figures |= details if len(details) <= MOST_DETAILS else {}
    for label, cells in (figures | safety_rows(columns)).items():
        grid.add_row(label, *cells)
    wanted = out.measure(grid, options=out.options.update_width(10**4)).maximum
    grid.width = wanted if wanted > out.width else None  # No figure is ever cut short.
    out.print(grid, crop=False)
    if episodes := max(result.episodes for result in results.values()):
        same = "the same " * (len(results) > 1)
        say(f"Measured on {same}{counted(episodes, 'episode')}; ± is a 95% confidence interval.")
        if notes := list(safety_notes(columns)):
            say(" ".join(notes))
    else:
        say("Measured on 0 episodes.")
    for caveat in caveats_of(results):
        say(caveat)

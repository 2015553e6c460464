"""Text, tables and JSON for the terminal."""

import sys
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shail.common.storage import to_json
from shail.common.text import printable
from shail.runs.figures import (
    result_notes,
    result_rows,
)
from shail.runs.results import Result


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
    for label, cells in result_rows(results).items():
        grid.add_row(label, *cells)
    wanted = out.measure(grid, options=out.options.update_width(10**4)).maximum
    grid.width = wanted if wanted > out.width else None  # No figure is ever cut short.
    out.print(grid, crop=False)
    for note in result_notes(results):
        say(note)

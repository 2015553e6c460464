"""The parts of a timestamp, for `--columns hour=hour(when)`."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from math import isnan
from operator import attrgetter

from dateutil import parser

from shail.data.vocabulary import to_number
from shail_protocol.errors import ShailError

PARTS: dict[str, Callable[[datetime], int]] = {
    **{name: attrgetter(name) for name in ("year", "month", "day", "hour", "minute", "second")},
    "weekday": datetime.weekday,
    "yearday": lambda moment: moment.timetuple().tm_yday,
}
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 4)
"""They differ in every part of the date, so a part that a cell lacks does not pass as known."""


def part_of(cell: str, part: str, layout: str = "") -> int:
    """By the clock that the cell shows, in whatever zone. `layout` is a format for `strptime`."""
    cell = cell.strip()
    try:
        found = {PARTS[part](moment) for moment in _readings(cell, layout)}
    except ValueError, ArithmeticError, re.PatternError:
        example = f"in the format {layout}" if layout else "such as 2026-03-02 06:30"
        raise ShailError(f"{cell[:50]!r} is no timestamp. Give one {example}.") from None
    if len(found) > 1:
        raise ShailError(
            f"The {part} of {cell[:50]!r} is unclear. Write it as 2026-03-02 06:30, or give its "
            f"format: {part}(COLUMN, '%d/%m/%Y %H:%M')"
        )
    return found.pop()


def _readings(cell: str, layout: str) -> list[datetime]:
    """All that the cell could mean."""
    if layout:
        return [datetime.strptime(cell, layout)]
    if len(cell) > 100 or not isnan(to_number(cell)):
        raise ValueError(cell)
    with suppress(ValueError):
        return [datetime.fromisoformat(cell)]
    is_day_first = bool(re.match(r"\d\d?\.\d\d?\.\d{4}", cell))
    orders = is_day_first, not re.match(r"\d{4}", cell)
    return [
        parser.parse(cell, dayfirst=order, default=default, ignoretz=True)
        for order, default in zip(orders, _DEFAULTS, strict=True)
    ]

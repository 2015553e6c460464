"""Where a table begins in a text file, and what separates its cells."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from math import isnan
from typing import NamedTuple

from shail.data.readers.blocks import Name
from shail.data.readers.columns import Matcher
from shail.data.readers.header import loose, plain
from shail.data.readers.limits import no_steps
from shail.data.vocabulary import TRUTH, to_number
from shail_protocol.errors import ShailError

SEPARATORS = ",;\t| "
HEAD_LINES = 100
"""A table must begin within this many lines."""


class Layout(NamedTuple):
    separator: str
    names: list[str]
    """All empty where there is no header."""
    skipped: int
    """The number of lines above the steps."""


def is_blank(line: str) -> bool:
    return not line.strip(f'{SEPARATORS}"\r\n\xa0')


def is_comment(text: str) -> bool:
    return text[:2].rstrip() == "#"


def records(
    lines: Iterable[str],
    separator: str,
    strict: bool = True,
    is_step: Callable[[str], bool] = lambda line: False,
) -> Iterator[list[str]]:
    """The cells of each row. A comment counts as an empty row, unless `is_step` says otherwise."""
    in_row = False  # A quoted cell may span lines, and none of those is a comment.

    def tidy(line: str) -> str:
        nonlocal in_row
        skip, in_row = not in_row and is_comment(line) and not is_step(line), True
        return "" if skip else line.strip(" \r\n") + "\n"

    for row in csv.reader(
        map(tidy, lines), delimiter=separator, skipinitialspace=True, strict=strict
    ):
        in_row = False
        yield row


def cells_of(line: str, separator: str) -> list[str]:
    """Even of a comment."""
    try:
        return next(records([line], separator, strict=False, is_step=lambda line: True))
    except csv.Error:  # With the wrong separator, a long line is one cell of more than csv allows.
        return []


def find_layout(path: Name, head: Sequence[str], matcher: Matcher) -> Layout:
    """The header is the line with most names that we expect. Failing that, go by the values."""
    filled = [number for number, line in enumerate(head) if not is_blank(line)]
    if not filled:
        raise no_steps(path)
    layout = _by_names(head, filled, matcher.expected) or _by_values(path, head, filled, matcher)
    titles = layout.skipped - 1 if any(layout.names) else layout.skipped
    for number in range(titles):
        cells = list(filter(str.strip, _cells(head[number], layout.separator)))
        if len(cells) > 1 and 2 * sum(map(_is_number, cells)) > len(cells):
            raise ShailError(
                f"{path}, row {number + 1} looks like a step, but is above the header in row "
                f"{layout.skipped}. Put the header first."
            )
    return layout


def first_rows(head: Sequence[str], layout: Layout) -> list[list[str]]:
    """Some of the rows under the header. Their faults are left to whoever reads them all."""
    try:
        rows = records(head[layout.skipped :], layout.separator, strict=False)
        return list(islice(filter(any, rows), 20))
    except csv.Error:
        return []


def _by_names(head: Sequence[str], filled: list[int], expected: set[str]) -> Layout | None:
    def merit(layout: Layout) -> tuple[int, int]:
        """How many names we know, and how many of the next two lines have as many cells."""
        known = expected & {form(name) for name in layout.names for form in (loose, plain)}
        widths = [len(_cells(line, layout.separator)) for line in head[layout.skipped :][:2]]
        return (len(known) if len(layout.names) > 1 else 0), widths.count(len(layout.names))

    # Names such as "x dot" hold spaces, so spaces separate cells only where nothing else does.
    candidates = [
        Layout(separator, _names(head[number], separator), number + 1)
        for number in filled
        for separator in [s for s in SEPARATORS[:-1] if s in head[number]] or " "
    ]
    best = max(candidates, key=merit)
    if not merit(best)[0] or (best.separator == " " and merit(best) == (1, 0)):
        return None
    # numpy.savetxt writes the header as it was typed, whatever it puts between the numbers.
    steps = [head[n] for n in filled if n >= best.skipped and head[n][0] != "#"]
    if steps and best.separator not in steps[0]:
        for separator in SEPARATORS:
            if len(_cells(steps[0], separator)) == len(best.names):
                return best._replace(separator=separator)
    return best


def _by_values(path: Name, head: Sequence[str], filled: list[int], matcher: Matcher) -> Layout:
    """The steps begin at the first line that is mostly values. The one above may be a header."""
    environment = matcher.environment
    categories = [name for feature in environment.features for name in feature.categories]
    choices = [name for part in environment.action_space.parts for name in part.choices]
    words = {name.casefold() for name in [*choices, *categories, *TRUTH]}

    def values(cells: list[str]) -> int:
        return sum(_is_number(cell) or cell.strip().casefold() in words for cell in cells)

    for index, number in enumerate(filled):
        separator = max(SEPARATORS, key=lambda s: values(_cells(head[number], s)))
        cells = _cells(head[number], separator)
        while cells and not cells[-1].strip():
            cells.pop()
        if 2 * values(cells) <= len(cells):
            continue
        numbered = [cell for cell in cells if cell]
        if len(numbered) > 2 and numbered == list(map(str, range(len(numbered)))):
            return Layout(separator, cells, number + 1)  # pandas' names for unnamed columns.
        above = _names(head[filled[index - 1]], separator) if index else []
        if sum(map(bool, above)) >= max(len(cells) - 1, 2):
            return Layout(separator, above, filled[index - 1] + 1)
        return Layout(separator, [""] * len(cells), number)
    raise ShailError(
        f"{path} has no table of steps in its first {HEAD_LINES} lines. "
        "Start it with a header that names the features and the action."
    )


def _cells(line: str, separator: str) -> list[str]:
    return [] if is_comment(line) else cells_of(line, separator)


def _names(line: str, separator: str) -> list[str]:
    """numpy.savetxt makes its header a comment."""
    return _cells(line.lstrip("#"), separator)


def _is_number(cell: str) -> bool:
    return not isnan(to_number(cell.replace(",", "."))) or cell.strip().lower() == "nan"

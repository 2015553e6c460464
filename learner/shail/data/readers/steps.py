"""The rows of a text table that are steps, told apart from comments, units and totals."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import batched, chain, islice

from shail.data.readers.blocks import ROWS_AT_ONCE, Block, Name
from shail.data.readers.layout import Layout, cells_of, is_comment, records
from shail.data.readers.numerals import is_missing
from shail.data.readers.tables import Table
from shail_protocol.errors import ShailError

_TOTAL = re.compile(
    r"\s*((grand |sub-?)?total[es]?|totaal|sum|summe|somme|gesamt\w*|average|mean)\b", re.IGNORECASE
)

type Row = tuple[int, list[str]]
"""Its number, as a spreadsheet shows it, and its cells."""


class Steps:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._path, self._layout = table, table.path, layout
        self._recognisers = table.recognisers()

    def blocks(self, lines: Iterable[str]) -> Iterator[Block]:
        rows = self._even(self._without_totals(self._without_units(self._filled(lines))))
        for some in batched(rows, ROWS_AT_ONCE, strict=False):
            yield Block.of_rows(*zip(*some, strict=True))

    def _filled(self, lines: Iterable[str]) -> Iterator[Row]:
        number = self._layout.skipped
        try:
            found = records(lines, self._layout.separator, is_step=self._is_step)
            for number, row in enumerate(found, self._layout.skipped + 1):
                if any(map(str.strip, row)):
                    yield number, row
        except csv.Error as error:
            raise ShailError(
                f"{self._path}, row {number + 1} cannot be split into cells: {error}. "
                "Look for a stray quotation mark."
            ) from None

    def _is_step(self, line: str) -> bool:
        """Whether a line that starts like a comment is a step, as with the label `# 2`."""
        layout, tests = self._layout, self._recognisers
        cells = cells_of(line, layout.separator)
        if len(cells) <= max(tests, default=0) or any(cells[len(layout.names) :]):
            return False
        known = [test(cells[place]) for place, test in tests.items()]
        fits = tests[0](cells[0]) if 0 in tests else 0 not in self._table.columns.flags
        return fits and 2 * sum(known) >= len(known) and layout.separator != " "

    def _without_units(self, rows: Iterator[Row]) -> Iterator[Row]:
        """The row under the header holds units if it has none of a step's values."""
        first = list(islice(rows, 1))
        for number, row in first if any(self._layout.names) else ():
            used = [(test, row[p]) for p, test in self._recognisers.items() if p < len(row)]
            has_text = not all(is_missing(cell) for _, cell in used)
            is_wordy = has_text or not re.search(r"\d", "".join(row))
            if is_wordy and not any(test(cell) for test, cell in used):
                self._table.note(f"{self._path}, row {number} is taken for units, and skipped.")
                return rows
        return chain(first, rows)

    def _without_totals(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The last rows are totals if they start with such a word, and no earlier step does."""
        held: list[Row] = []
        ordinary: set[str] = set()
        for number, row in rows:
            first = row[0] or _first_filled(row)
            is_total = not first.isdigit() and _TOTAL.match(first) and first not in ordinary
            if is_total and not self._is_value(row, first):
                held.append((number, row))
                if len(held) < 10:
                    continue
                number, row = held.pop()
            if held:
                ordinary.update(_first_filled(cells) for _, cells in held)
                yield from held
                held = []
            yield number, row
        for number, _ in held:
            self._table.note(f"{self._path}, row {number} is taken for totals, and skipped.")

    def _is_value(self, row: list[str], cell: str) -> bool:
        """Whether this is a category, or labels an episode or a decision in a whole step."""
        tests, place = self._recognisers, row.index(cell)
        if place in tests:
            return tests[place](cell)
        is_whole = all(at < len(row) and test(row[at]) for at, test in tests.items())
        return is_whole and bool(re.search(r"\d", cell))

    def _even(self, rows: Iterable[Row]) -> Iterator[Row]:
        """All must be equally long, or a value may have slipped."""
        names, width, above = self._layout.names, 0, (0, "")
        # A separator may end the header and not the rows, or the other way round.
        named = max((n for n, name in enumerate(names, 1) if name.strip()), default=len(names))
        for number, row in rows:
            width = width or max(len(row), named)
            if len(row) != width or (width > len(names) and any(row[len(names) :])):
                raise ShailError(
                    f"{self._path}, row {number} ends in column {len(row)}, and the table in "
                    f"column {len(names) if len(row) == width else width}. Complete or remove the "
                    "row if it is cut off, and look for a stray separator."
                )
            if "#" in row[0] or "#" in above[1]:
                _refuse_if_commented_out(self._path, above, (number, row[0]))
            above = number, row[0]
            yield number, row


def _first_filled(row: list[str]) -> str:
    return next(filter(None, row))


def _refuse_if_commented_out(path: Name, *neighbours: tuple[int, str]) -> None:
    """Each is a row's number and first cell. `# 7` beside `6` may or may not be meant as a step."""
    marked = [number for number, cell in neighbours if is_comment(cell)]
    forms = {re.sub(r"[-+.,\d]+", "0", cell.lstrip("#").strip()) for _, cell in neighbours}
    if len(marked) == len(forms) == 1 and neighbours[0][0]:
        raise ShailError(
            f"{path}, row {marked[0]} is a whole step that starts with #, so it is unclear whether "
            "it counts. Remove the row, or the #."
        )

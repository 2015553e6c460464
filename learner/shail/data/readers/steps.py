"""The rows of a table that are steps, told apart from comments and empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shail.data.readers.columns import Columns
from shail.data.readers.layout import Layout, cells_of, is_comment, records
from shail.data.vocabulary import Vocabulary
from shail_protocol.errors import ShailError

_ROWS_AT_ONCE = 500

type Block = tuple[list[int], list[list[str]]]
"""The numbers of some rows, as a spreadsheet shows them, and their cells."""


def step_test(
    layout: Layout, columns: Columns, vocabularies: dict[int, Vocabulary]
) -> Callable[[str], bool]:
    """What tells whether a line that starts like a comment is a step, as with the label `# 2`."""

    def is_step(line: str) -> bool:
        cells = cells_of(line, layout.separator)
        if len(cells) <= max(vocabularies) or any(cells[len(layout.names) :]):
            return False
        known = [vocabulary.knows(cells[place]) for place, vocabulary in vocabularies.items()]
        is_free_text = 0 not in [*vocabularies, *columns.flags]
        fits = is_free_text or (0 in vocabularies and vocabularies[0].knows(cells[0]))
        return fits and 2 * sum(known) >= len(known) and layout.separator != " "

    return is_step


def blocks(
    path: Path, lines: Iterable[str], layout: Layout, is_step: Callable[[str], bool]
) -> Iterator[Block]:
    """The rows that are not empty. All must be equally long, or a value may have slipped."""
    numbers: list[int] = []
    rows: list[list[str]] = []
    number, width, columns, above = layout.skipped, 0, len(layout.names), (0, "")
    # A separator may end the header and not the rows, or the other way round.
    named = max((n for n, name in enumerate(layout.names, 1) if name.strip()), default=columns)
    try:
        found = records(lines, layout.separator, is_step=is_step)
        for number, row in enumerate(found, layout.skipped + 1):
            if not any(map(str.strip, row)):
                continue
            width = width or max(len(row), named)
            if len(row) != width or any(row[columns:]):
                raise ShailError(
                    f"{path}, row {number} ends in column {len(row)}, and the table in column "
                    f"{columns if len(row) == width else width}. Complete or remove the row if it "
                    "is cut off, and look for a stray separator."
                )
            if "#" in row[0] or "#" in above[1]:
                _refuse_if_commented_out(path, above, (number, row[0]))
            above = number, row[0]
            numbers.append(number)
            rows.append(row)
            if len(rows) == _ROWS_AT_ONCE:
                yield numbers, rows
                numbers, rows = [], []
    except csv.Error as error:
        raise ShailError(
            f"{path}, row {number + 1} cannot be split into cells: {error}. "
            "Look for a stray quotation mark."
        ) from None
    if rows:
        yield numbers, rows


def _refuse_if_commented_out(path: Path, *neighbours: tuple[int, str]) -> None:
    """Each is a row's number and first cell. `# 7` beside `6` may or may not be meant as a step."""
    marked = [number for number, cell in neighbours if is_comment(cell)]
    forms = {re.sub(r"[-+.,\d]+", "0", cell.lstrip("#").strip()) for _, cell in neighbours}
    if len(marked) == len(forms) == 1 and neighbours[0][0]:
        raise ShailError(
            f"{path}, row {marked[0]} is a whole step that starts with #, so it is unclear whether "
            "it counts. Remove the row, or the #."
        )

"""From cells to numbers: decimal and thousands marks, units, and missing values."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np

from shail.data.readers.blocks import Cells, Name
from shail.data.vocabulary import Choices, Vocabulary
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError

_MISSING = {"", "-", "--", "—", "?", "n/a", "#n/a", "na", "<na>", "nan", "nat", "none", "null"}
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")
_GROUPED = re.compile(
    r"(?<![\d.,])[1-9]\d{0,2}(?P<mark>[,.'\u2019 \xa0\u202f])\d{3}(?P<more>(?:(?P=mark)\d{3})*+)"
    r"(?P<decimals>(?!(?P=mark))[.,]\d+)?(?![\d.,])"
)
_WITH_UNIT = re.compile(
    r"(?P<sign>[-+−]?)(?P<before>[$€£¥]|[A-Z]{3}(?=\s))?\s?"
    r"(?P<number>[-+−]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d+)?+)\s?"
    r"(?P<after>(?!(?i:[ap]\.?m\.?)$)(?:[^\W\d_]|[%‰°$€£¥])[^\d\\]{0,15}[23]?)?"
)


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in _MISSING


def is_numeral(cell: str) -> bool:
    """Whether this is a number, perhaps with a unit."""
    return bool(_WITH_UNIT.fullmatch(_ungrouped(cell)))


def _ungrouped(cell: str) -> str:
    """Without thousands marks, unless one could be the decimal mark, as in 1,234."""

    def joined(match: re.Match[str]) -> str:
        is_clear = match["more"] or match["decimals"] or match["mark"] not in ".,"
        return match[0].replace(match["mark"], "") if is_clear else match[0]

    return _GROUPED.sub(joined, cell.strip(), count=1)


class Numerals:
    """Reads the numbers of one table, which must all be written in the same way."""

    def __init__(self, table: Name, note: Callable[[str], None]) -> None:
        self._table, self._note = table, note
        self._marks: dict[str, str] = {}
        """The first cell with a decimal point, with a comma, and with an unmistakable comma."""
        self._units: dict[str, tuple[str, str]] = {}
        """For each column: its unit, and the first cell that had it."""

    def place(self, column: str, row: int) -> str:
        return f"{self._table}, row {row}, column {column}"

    def read(
        self, column: str, vocabulary: Vocabulary, rows: Sequence[int], cells: Cells
    ) -> Floats:
        """Checked numbers, with NaN where a value is missing."""
        numbers = np.full(len(rows), np.nan)
        if isinstance(cells, np.ndarray):
            present = np.flatnonzero(cells == cells)
            numbers[present] = vocabulary.numbers(
                cells[present], lambda at: self.place(column, rows[present[at]])
            )
            return numbers
        with suppress(ShailError):  # Most columns hold plain numbers alone.
            plain = self._parsed(column, vocabulary, rows, cells)
            if self._unit_of(column, "", cells[0], rows[0]) == "":
                return plain
        filled = [not is_missing(cell) or vocabulary.knows(cell) for cell in cells]
        rows = list(compress(rows, filled))
        bare = [
            self._without_unit(column, vocabulary, row, cell)
            for row, cell in zip(rows, compress(cells, filled), strict=True)
        ]
        try:
            numbers[filled] = self._parsed(column, vocabulary, rows, bare)
        except ShailError as error:
            self.require_one_decimal_mark()  # 1,200 may be no whole number only as we read it.
            if re.search(r"\\x[89a-f]", str(error)):
                raise ShailError(
                    f"{error} That cell is not UTF-8 text: save the file again as UTF-8."
                ) from None
            raise
        return numbers

    def require_one_decimal_mark(self) -> None:
        comma, point = self._marks.get("comma"), self._marks.get("point")
        if comma and (point or "sure comma" not in self._marks):
            raise ShailError(
                f"{self._table} has {comma}{f' and {point}' if point else ''}, so it is unclear "
                "what marks decimals. Write all numbers with a decimal point and no thousands mark."
            )

    def expect_decimal_commas(self) -> None:
        self._marks["expected"] = ""

    def _parsed(
        self, column: str, vocabulary: Vocabulary, rows: Sequence[int], cells: Sequence[str]
    ) -> Floats:
        text, written = "".join(cells), cells
        if "," in text:
            cells = [
                cell if cell in vocabulary.names else self._with_point(cell, row)
                for cell, row in zip(cells, rows, strict=True)
            ]
        numbers = vocabulary.numbers(cells, lambda at: self.place(column, rows[at]))
        if "." in text and "point" not in self._marks and not isinstance(vocabulary, Choices):
            at = next(at for at, cell in enumerate(written) if "." in cell)
            self._marks["point"] = f"{written[at]!r} in row {rows[at]}"
        return numbers

    def _with_point(self, cell: str, row: int) -> str:
        if not _DECIMAL_COMMA.fullmatch(cell):
            return cell
        if "sure comma" not in self._marks:
            self._marks.setdefault("comma", f"{cell!r} in row {row}")
            if "expected" in self._marks or not _MAYBE_THOUSANDS.fullmatch(cell):
                self._marks["sure comma"] = cell
        return cell.replace(",", ".")

    def _without_unit(self, column: str, vocabulary: Vocabulary, row: int, cell: str) -> str:
        number, unit = cell, ""
        if not vocabulary.knows(cell):
            if not (found := _WITH_UNIT.fullmatch(_ungrouped(cell))):
                return cell
            number = found["sign"] + found["number"]
            unit = (found["before"] or "") + (found["after"] or "")
        if self._unit_of(column, unit, cell, row) != unit:
            raise ShailError(
                f"{self.place(column, row)}: {cell[:50]!r} is not written like "
                f"{self._units[column][1]}. Give every cell of a column the same unit, or none."
            )
        return number

    def _unit_of(self, column: str, unit: str, cell: str, row: int) -> str:
        """The column's, which its first cell settles."""
        if column not in self._units:
            self._units[column] = unit, f"{cell[:50]!r} in row {row}"
            if unit:
                self._note(f"In {self._table}, column {column} is read without its unit, {unit}")
        return self._units[column][0]

"""CSV, TSV and the like, read a block of rows at a time."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, number_episodes
from shail.data.origins import Origins
from shail.data.readers.columns import Header, Matcher
from shail.data.readers.episodes import episodes_from_flags
from shail.data.readers.layout import HEAD_LINES, Layout, find_layout, records
from shail.data.readers.limits import no_steps, require_within_limits
from shail.data.vocabulary import FLAG, Choices, vocabulary_of
from shail_protocol.episodes import Floats
from shail_protocol.errors import LimitError, ShailError

MOST_LINE_LENGTH = 10**7
_ROWS_AT_ONCE = 500
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")

type Block = tuple[list[int], list[list[str]]]
"""The numbers of some rows, as a spreadsheet shows them, and their cells."""


def read_table(path: Path, matcher: Matcher) -> Demonstrations:
    require_within_limits(path, size=path.stat().st_size)
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            lines = _checked(path, iter(partial(file.readline, MOST_LINE_LENGTH), ""))
            head = list(islice(lines, HEAD_LINES))
            layout = find_layout(path, head, matcher)
            blocks = _blocks(path, chain(head[layout.skipped :], lines), layout)
            return _Table(Header(path, layout.names), matcher, layout.separator).read(blocks)
    except UnicodeDecodeError:
        raise _not_text(path) from None


def _not_text(path: Path) -> ShailError:
    return ShailError(f"{path} is not UTF-8 text. Save it again as CSV, in the encoding UTF-8.")


def _checked(path: Path, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        if "\0" in line:
            raise _not_text(path)
        if len(line) == MOST_LINE_LENGTH:
            raise LimitError(
                f"{path} has a line of {MOST_LINE_LENGTH:,} characters or more. "
                "Put each step on a line of its own."
            )
        yield line


def _blocks(path: Path, lines: Iterable[str], layout: Layout) -> Iterator[Block]:
    """The rows that are not empty. All must be equally long, or a value may have slipped."""
    numbers: list[int] = []
    rows: list[list[str]] = []
    number, width, columns = layout.skipped, 0, len(layout.names)
    # A separator may end the header and not the rows, or the other way round.
    named = max((n for n, name in enumerate(layout.names, 1) if name.strip()), default=columns)
    try:
        for number, row in enumerate(records(lines, layout.separator), layout.skipped + 1):
            if not any(map(str.strip, row)):
                continue
            width = width or max(len(row), named)
            if len(row) != width or any(row[columns:]):
                raise ShailError(
                    f"{path}, row {number} ends in column {len(row)}, and the table in column "
                    f"{columns if len(row) == width else width}. Complete or remove the row if it "
                    "is cut off, and look for a stray separator."
                )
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


class _GrowingArray:
    """An array that grows in place. Joining blocks at the end would take twice the memory."""

    def __init__(self) -> None:
        self._bytes, self._rows = bytearray(), 0

    def add(self, block: NDArray[Any]) -> None:
        self._bytes += block.tobytes()
        self._rows, self._last = self._rows + len(block), block

    def array(self) -> NDArray[Any]:
        shape = self._rows, *self._last.shape[1:]
        return np.frombuffer(self._bytes, self._last.dtype).reshape(shape)


class _Table:
    """Turns the cells of one file into numbers."""

    def __init__(self, header: Header, matcher: Matcher, separator: str) -> None:
        self.header, self.path, self.separator = header, header.path, separator
        self.columns = matcher.match(header)
        self.space = matcher.environment.action_space
        features = map(vocabulary_of, matcher.environment.features)
        self.vocabularies = dict(zip(self.columns.features, features, strict=True))
        parts = map(vocabulary_of, self.space.parts)
        self.vocabularies.update(zip(self.columns.actions, parts, strict=True))
        self.marks: dict[str, str] = {}
        """The first cell with a decimal point, with a comma, and with an unmistakable comma."""

    def read(self, blocks: Iterable[Block]) -> Demonstrations:
        arrays: dict[str, _GrowingArray] = defaultdict(_GrowingArray)
        pairs = 0
        for numbers, rows in blocks:
            for name, array in self._convert(numbers, list(zip(*rows, strict=True))).items():
                arrays[name].add(array)
            pairs += len(rows)
            require_within_limits(self.path, pairs, pairs * len(self.columns.features))
        if not pairs:
            raise no_steps(self.path)
        self._require_one_decimal_mark()
        whole = {name: grown.array() for name, grown in arrays.items()}
        if "labels" in whole:
            episodes = number_episodes(whole["labels"])
        else:
            episodes = episodes_from_flags(whole["starts"], whole["ends"])
        return Demonstrations(
            whole["features"],
            whole["actions"],
            episodes,
            legal=whole["legal"] if self.columns.legal else None,
            origins=Origins.within(f"{self.path}, row", whole["rows"]),
        )

    def _convert(self, rows: list[int], cells: list[tuple[str, ...]]) -> dict[str, NDArray[Any]]:
        def numbers(places: list[int]) -> Floats:
            block = np.empty((len(rows), len(places)))
            for at, place in enumerate(places):
                block[:, at] = self._numbers(place, rows, cells[place])
            return block

        columns = self.columns
        part: dict[str, Any] = {
            "rows": np.array(rows),
            "features": numbers(columns.features),
            "actions": numbers(columns.actions).reshape(-1, *self.space.shape),
            "legal": numbers(columns.legal) != 0,
        }
        if columns.episode is None:
            part["starts"] = numbers(columns.starts).any(axis=1)
            part["ends"] = numbers(columns.ends).any(axis=1)
            return part
        labels = [cell.strip() for cell in cells[columns.episode]]
        if "" in labels:
            place = self._place(columns.episode, rows, labels.index(""))
            raise ShailError(f"{place}: No value. Give every step its episode.")
        # Only a change of label matters, and a hash takes less room than text.
        return part | {"labels": np.array([hash(label) for label in labels])}

    def _numbers(self, place: int, rows: list[int], cells: Sequence[str]) -> Floats:
        vocabulary, text = self.vocabularies.get(place, FLAG), "".join(cells)
        if "." in text and "point" not in self.marks and not isinstance(vocabulary, Choices):
            at = next(at for at, cell in enumerate(cells) if "." in cell)
            self.marks["point"] = f"{cells[at]!r} in row {rows[at]}"
        if "," in text:
            cells = [
                cell if cell in vocabulary.names else self._with_point(cell, row)
                for cell, row in zip(cells, rows, strict=True)
            ]
        return vocabulary.numbers(cells, partial(self._place, place, rows))

    def _with_point(self, cell: str, row: int) -> str:
        if not _DECIMAL_COMMA.fullmatch(cell):
            return cell
        if "sure comma" not in self.marks:
            self.marks.setdefault("comma", f"{cell!r} in row {row}")
            if self.separator == ";" or not _MAYBE_THOUSANDS.fullmatch(cell):
                self.marks["sure comma"] = cell
        return cell.replace(",", ".")

    def _require_one_decimal_mark(self) -> None:
        comma, point = self.marks.get("comma"), self.marks.get("point")
        if comma and (point or "sure comma" not in self.marks):
            raise ShailError(
                f"{self.path} has {comma}{f' and {point}' if point else ''}, so it is unclear what "
                "marks decimals. Write all numbers with a decimal point and no thousands mark."
            )

    def _place(self, place: int, rows: list[int], at: int) -> str:
        return f"{self.path}, row {rows[at]}, column {self.header.label(place)}"

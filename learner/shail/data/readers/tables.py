"""CSV, TSV and the like, read a block of rows at a time."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations
from shail.data.origins import Origins
from shail.data.readers.columns import Header, Matcher
from shail.data.readers.episodes import Marks, tell_of_final_states
from shail.data.readers.layout import HEAD_LINES, find_layout
from shail.data.readers.limits import no_steps, require_within_limits
from shail.data.readers.steps import Block, blocks, step_test
from shail.data.vocabulary import FLAG, Choices, vocabulary_of
from shail_protocol.episodes import Floats
from shail_protocol.errors import LimitError, ShailError

MOST_LINE_LENGTH = 10**7
_DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2},\d{3}\s*")

type Cells = list[tuple[str, ...]]
"""Of some rows, by column."""


def read_table(path: Path, matcher: Matcher) -> Demonstrations:
    require_within_limits(path, size=path.stat().st_size)
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            lines = _checked(path, iter(partial(file.readline, MOST_LINE_LENGTH), ""))
            head = list(islice(lines, HEAD_LINES))
            layout = find_layout(path, head, matcher)
            table = _Table(Header(path, layout.names), matcher, layout.separator)
            is_step = step_test(layout, table.columns, table.vocabularies)
            return table.read(blocks(path, chain(head[layout.skipped :], lines), layout, is_step))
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
        self.columns, self.note = matcher.match(header), matcher.note
        self.space = matcher.environment.action_space
        features = map(vocabulary_of, matcher.environment.features)
        self.vocabularies = dict(zip(self.columns.features, features, strict=True))
        parts = map(vocabulary_of, self.space.parts)
        self.vocabularies.update(zip(self.columns.actions, parts, strict=True))
        self.marks: dict[str, str] = {}
        """The first cell with a decimal point, with a comma, and with an unmistakable comma."""

    def read(self, steps: Iterable[Block]) -> Demonstrations:
        arrays: dict[str, _GrowingArray] = defaultdict(_GrowingArray)
        pairs = 0
        for numbers, rows in steps:
            for name, array in self._convert(numbers, rows).items():
                arrays[name].add(array)
            pairs += len(rows)
            require_within_limits(self.path, pairs, pairs * len(self.columns.features))
        whole = {name: grown.array() for name, grown in arrays.items()}
        if "features" not in whole:
            raise no_steps(self.path)
        self._require_one_decimal_mark()
        marks = Marks(whole["starts"], whole["ends"], whole["final"], whole.get("labels"))
        tell_of_final_states(self.path, int(marks.final.sum()), self.note)
        demos = Demonstrations(
            whole["features"],
            whole["actions"],
            marks.episodes()[~marks.final],
            legal=whole["legal"] if self.columns.legal else None,
            origins=Origins.within(f"{self.path}, row", whole["rows"]),
        )
        demos.columns = (self.columns.mapping,) if self.columns.mapping else ()
        return demos

    def _convert(self, numbers: list[int], rows: list[list[str]]) -> dict[str, NDArray[Any]]:
        columns, cells = self.columns, list(zip(*rows, strict=True))
        part = self._episode_marks(numbers, cells)
        if part["final"].all():
            return part
        if part["final"].any():
            numbers = list(compress(numbers, ~part["final"]))
            cells = list(zip(*compress(rows, ~part["final"]), strict=True))
        return part | {
            "rows": np.array(numbers),
            "features": self._block(columns.features, numbers, cells),
            "actions": self._block(columns.actions, numbers, cells).reshape(-1, *self.space.shape),
            "legal": self._block(columns.legal, numbers, cells) != 0,
        }

    def _episode_marks(self, rows: list[int], cells: Cells) -> dict[str, NDArray[Any]]:
        columns = self.columns
        flags = {"starts": columns.starts, "ends": columns.ends, "final": columns.final}
        if columns.episode is not None:
            flags |= {"starts": [], "ends": []}
        part: dict[str, Any] = {
            name: self._block(places, rows, cells).any(axis=1) for name, places in flags.items()
        }
        if columns.episode is None:
            return part | {"ends": part["ends"] | part["final"]}
        labels = [cell.strip() for cell in cells[columns.episode]]
        if "" in labels:
            place = self._place(columns.episode, rows, labels.index(""))
            raise ShailError(f"{place}: No value. Give every step its episode.")
        # Only a change of label matters, and a hash takes less room than text.
        return part | {"labels": np.array([hash(label) for label in labels])}

    def _block(self, places: list[int], rows: list[int], cells: Cells) -> Floats:
        block = np.empty((len(rows), len(places)))
        for at, place in enumerate(places):
            block[:, at] = self._numbers(place, rows, cells[place])
        return block

    def _numbers(self, place: int, rows: list[int], cells: Sequence[str]) -> Floats:
        vocabulary, text = self.vocabularies.get(place, FLAG), "".join(cells)
        if "." in text and "point" not in self.marks and not isinstance(vocabulary, Choices):
            at = next(at for at, cell in enumerate(cells) if "." in cell)
            self.marks["point"] = f"{cells[at]!r} in row {rows[at]}"
        where = partial(self._place, place, rows)
        if "," not in text:
            return vocabulary.numbers(cells, where)
        cells = [
            cell if cell in vocabulary.names else self._with_point(cell, row)
            for cell, row in zip(cells, rows, strict=True)
        ]
        try:
            return vocabulary.numbers(cells, where)
        except ShailError:
            self._require_one_decimal_mark()  # 1,200 may be no whole number only as we read it.
            raise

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

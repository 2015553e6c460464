"""A table's cells, some rows at a time, whatever kind of file they are from."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shail_protocol.episodes import Flags

ROWS_AT_ONCE = 500

type Cells = Sequence[str] | NDArray[Any]
"""Of one column: text, or an array of numbers with NaN where one is missing."""
type Name = Path | str
"""What messages call a table, such as "log.xlsx, sheet March"."""


class Block(NamedTuple):
    rows: Sequence[int]
    """Their numbers, as the user would count them."""
    column: Callable[[int], Cells]

    @classmethod
    def of_rows(cls, numbers: Sequence[int], rows: Sequence[Sequence[str]]) -> Block:
        return cls(numbers, list(zip(*rows, strict=True)).__getitem__)

    def only(self, wanted: Flags) -> Block:
        @cache
        def column(place: int) -> Cells:
            cells = self.column(place)
            return cells[wanted] if isinstance(cells, np.ndarray) else [*compress(cells, wanted)]

        return Block([*compress(self.rows, wanted)], column)


def text_of(cells: Cells) -> Sequence[str]:
    if not isinstance(cells, np.ndarray):
        return cells
    return ["" if cell != cell else str(cell).removesuffix(".0") for cell in cells.tolist()]


def cell_of(value: Any) -> str:
    """A Python value as a text file would hold it."""
    if isinstance(value, list | tuple | dict | np.ndarray):
        return json.dumps(value, default=_plain, ensure_ascii=False, skipkeys=True)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

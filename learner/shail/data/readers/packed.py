"""An observation or an action in one cell, as NumPy, Python or JSON prints it."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from shail.data.nested import Nesting
from shail.data.one_hot import Column, from_one_hot, one_hot_width
from shail.data.readers.blocks import Cells
from shail.data.readers.numerals import is_missing
from shail.data.vocabulary import FLAG
from shail_protocol.errors import ShailError, listing

_START = re.compile(r"\s*([\[{]|\([^,]*,|(array|tensor|np\.\w+)\()", re.IGNORECASE)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_WRAPPING = re.compile(
    rf"({_QUOTED})|\b(?:array|tensor|np\.\w{{1,12}})(?=\()"
    rf"|,\s*(?:dtype|device|shape)=(?:{_QUOTED}|\([\d, ]*\)|[\w.]+)",
    re.IGNORECASE,
)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,\[\]()]+")


def is_packed(cell: str) -> bool:
    """As opposed to a plain value, or a unit such as [m]."""
    return bool(_START.match(cell) and re.search(r"""[\d'"]|true|false""", cell, re.IGNORECASE))


@dataclass(frozen=True, eq=False)
class Packed:
    """A column that holds the values of several."""

    place: int
    nesting: Nesting
    columns: Sequence[Column] = ()
    """What the values are, so that a one-hot cell can be read."""

    def unpack(self, cells: Sequence[str], place: Callable[[int], str]) -> list[Cells]:
        """A column for each value. `place` says where the cell with a given index is."""
        rows = []
        for at, cell in enumerate(cells):
            try:
                rows.append(self._values(cell))
            except ShailError as error:
                raise ShailError(f"{place(at)}: {error}") from None
        return list(zip(*rows, strict=True))

    def _values(self, cell: str) -> list[str]:
        names = self.nesting.names
        if is_missing(cell):
            return [""] * len(names)
        if "..." in cell:
            raise ShailError(
                "NumPy shortened this array with '...', so its values are lost. Log it again with "
                "array.tolist(), or after numpy.set_printoptions(threshold=sys.maxsize)."
            )
        text = _WRAPPING.sub(r"\1", cell).strip()
        if sum(map(text.count, "[({")) != sum(map(text.count, "])}")):
            raise ShailError(f"{cell[:50]!r} is cut off. Put the whole array in quotation marks.")
        if "{" in text:
            values = [str(value) for value in self.nesting.array(_literal(text)).ravel().tolist()]
        else:
            values = [value.strip("'\"") for value in _VALUE.findall(text)]
        if len(names) != len(values) == one_hot_width(self.columns):
            flags = np.array([list(map(FLAG.number, values))])
            values = [str(value) for value in from_one_hot(flags, self.columns)[0].tolist()]
        if len(values) != len(names):
            raise ShailError(
                f"{cell[:50]!r} holds {len(values)} values. Give {len(names)}: {listing(names)}."
            )
        return values


def _literal(text: str) -> object:
    try:
        try:
            return json.loads(text)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        raise ShailError(f"{text[:50]!r} is no dict of numbers. Write it as JSON.") from None

"""A column that `--columns` computes from others, as in `soc=100*charge`."""

import re
from collections.abc import Callable, Sequence
from keyword import iskeyword
from typing import NamedTuple

import numpy as np

from shail.common.expressions import Expression
from shail.data.readers.blocks import Block, text_of
from shail.data.readers.numerals import Numerals, is_missing
from shail.data.readers.timestamps import PARTS, part_of
from shail.data.vocabulary import Vocabulary
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError

_TERM = re.compile(
    rf"""
    (?<![\w.])(?P<part>{"|".join(PARTS)})\(\s*(?P<of>\w+)\s*(,\s*['"](?P<layout>[^'"]*)['"]\s*)?\)
    | (?<![\w.])(?P<name>[^\W\d]\w*+)(?P<compared>(?=\s*[=!]=\s*['"]))?
    | (?P<label>'[^']*'|"[^"]*")
    """,
    re.VERBOSE,
)


class Term(NamedTuple):
    """What a name in the expression stands for."""

    column: str
    part: str = ""
    """Of a timestamp."""
    layout: str = ""
    is_text: bool = False


def columns_in(text: str) -> list[str]:
    """The names of the columns that an expression uses."""
    return [term.column for match in _TERM.finditer(text) if (term := _term(match))]


class Formula:
    """`find` gives the place of the column with a name, and `labels` says what each is called."""

    def __init__(self, text: str, find: Callable[[str], int], labels: Sequence[str]) -> None:
        self.text, self._labels = text, labels
        self._terms: dict[str, Term] = {}
        self._codes: dict[str, float] = {}
        plain = _TERM.sub(self._renamed, text)
        self.places = {term: find(term.column) for term in self._terms.values()}
        names = dict.fromkeys(self._terms, self._codes)
        self._expression = Expression(plain, names)
        if re.search(r"\bprev\s*\(", text):
            raise ShailError(f"--columns got {text}. Use only the cells of one row, with no prev.")

    @property
    def numeric_places(self) -> list[int]:
        return [place for term, place in self.places.items() if not (term.part or term.is_text)]

    def __call__(self, block: Block, numerals: Numerals) -> Floats:
        """NaN where a cell that it needs is missing."""
        values = {name: self._read(term, block, numerals) for name, term in self._terms.items()}
        result = np.zeros(len(block.rows)) + self._expression(lambda name, _: values[name])
        missing = np.isnan(sum(values.values(), np.zeros(len(result))))
        if not (sound := np.isfinite(result) | missing).all():
            at = int(sound.argmin())
            place = numerals.place(self.text, block.rows[at])
            raise ShailError(f"{place}: That gives {result[at]}. Mend the row or the expression.")
        return np.where(missing, np.nan, result)

    def _renamed(self, match: re.Match[str]) -> str:
        """`hour(when)` becomes a name of the same length, so that an error points rightly."""
        if match["label"]:
            self._codes.setdefault(match["label"][1:-1], len(self._codes))
        if not (term := _term(match)):
            return match[0]
        name = re.sub(r"\W", "_", match[0])
        while self._terms.setdefault(name, term) != term:
            name += "_"
        return name

    def _read(self, term: Term, block: Block, numerals: Numerals) -> Floats:
        place = self.places[term]
        label = self._labels[place]
        if not (term.part or term.is_text):
            return numerals.read(label, Vocabulary(), block.rows, block.column(place))
        cells, known = text_of(block.column(place)), {}
        for row, cell in zip(block.rows, cells, strict=True):
            try:
                if cell not in known:
                    known[cell] = self._number(term, cell)
            except ShailError as error:
                raise ShailError(f"{numerals.place(label, row)}: {error}") from None
        return np.array([known[cell] for cell in cells], np.float64)

    def _number(self, term: Term, cell: str) -> float:
        if term.is_text and cell.strip() in self._codes:
            return self._codes[cell.strip()]
        if is_missing(cell):
            return np.nan
        return -1 if term.is_text else part_of(cell, term.part, term.layout)


def _term(match: re.Match[str]) -> Term | None:
    if match["part"]:
        return Term(match["of"], match["part"], match["layout"] or "")
    is_called = match.string[match.end() :].lstrip().startswith("(")
    if not match["name"] or iskeyword(match["name"]) or is_called:
        return None
    return Term(match["name"], is_text=match["compared"] is not None)

"""The names of a table's columns."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import zip_longest

from shail.data.readers.blocks import Name
from shail.data.readers.formulas import Formula, columns_in
from shail.data.readers.limits import require_within_limits
from shail.data.readers.numerals import is_missing
from shail.data.readers.packed import Packed, is_packed
from shail_protocol.errors import ShailError, UnknownNameError

_BOOKKEEPING = re.compile(
    r"|unnamed:\d+|index|id|t|steps?|time(step|stamp)?|frame|seed|rew(ard)?s?|returns?|infos?"
    r"|notes?|remarks?|comments?|next.*|legal.*|policyguess.*"
)
"""The loose names of columns that are never taken in order as features."""

_TEACHER = re.compile(
    r"(operator|teacher|demonstrator|expert|annotator|labell?er|author|user|player|driver|pilot"
    r"|dispatcher|planner|engineer|employee|person|crew|team|shift|who|(\w+ed)?by)(name|id)?"
)
"""The loose names of columns that say who acted."""

type Derived = Formula | tuple[Packed, int]
"""A column that is computed, or one of the values of a packed one."""


def loose(name: str) -> str:
    """A name without its letter case, spaces and joining marks."""
    return re.sub(r"[\s_]+|-(?!\d)", "", name.casefold())


def plain(name: str) -> str:
    """A loose name without its unit: `SoC (%)` is `soc`. `obs[3]` is `obs3`."""
    name = re.sub(r"[(\[](\d+)[)\]]$", r"\1", loose(name))
    return re.sub(r"(?<=.)(\([^(]*\)|\[[^\[]*\]|%)$", "", name)


def _packed(rows: Sequence[Sequence[str]]) -> dict[int, str]:
    """Most cells decide, since a row of units or totals may be among them."""
    found = {}
    for place, cells in enumerate(zip_longest(*rows, fillvalue="")):
        arrays = list(filter(is_packed, cells))
        if arrays and 2 * len(arrays) >= sum(not is_missing(cell) for cell in cells):
            found[place] = arrays[0]
    return found


class Header:
    """Each column can be claimed once. `first_rows` show which columns hold arrays."""

    def __init__(
        self, path: Name, names: Sequence[str], first_rows: Sequence[Sequence[str]] = ()
    ) -> None:
        require_within_limits(path, columns=len(names))
        self.path, self.names = path, [name.strip() for name in names]
        self.free = set(range(len(names)))
        self.derived: dict[int, Derived] = {}
        """Columns that come after the table's own."""
        self.packed = _packed(first_rows)
        """The columns of arrays, each with one of its cells."""
        self._places = defaultdict(list)
        for place, name in enumerate(self.names):
            for key in {loose(name), plain(name)}:
                self._places[key].append(place)

    def claim(
        self, *aliases: str, exactly: bool = False, among: Container[int] | None = None
    ) -> int | None:
        """The column with the first of these names that there is."""
        for alias in aliases:
            near = [p for p in self._places.get(loose(alias), []) if p in self.free]
            near = [p for p in near if among is None or p in among]
            if (place := self._only(alias, near, exactly)) is not None:
                self.free.remove(place)
                return place
        return None

    def teacher(self) -> int | None:
        """The first free column that says who acted."""
        return next(
            (p for p in sorted(self.free) if _TEACHER.fullmatch(plain(self.label(p)))), None
        )

    def claim_each(self, names: Sequence[str]) -> list[int]:
        return [place for name in names if (place := self.claim(name)) is not None]

    def claim_chosen(self, text: str) -> int:
        """The column that the user gave by name, by its number from 1, or as an expression."""
        place = self.claim(text)
        if place is None and text.isdecimal() and text in self._numbers():
            self.free.remove(place := int(text) - 1)
        if place is None and self._is_formula(text):
            return self.add(text, Formula(text, self._find, self.names))
        if place is None:
            free = map(self.label, sorted(self.free))
            raise UnknownNameError.among(f"or repeated column of {self.path}:", text, free)
        return place

    def add(self, name: str, column: Derived) -> int:
        self.derived[place := len(self.names)] = column
        self.names.append(name)
        return place

    def offers(self, label: str) -> bool:
        """Whether a free column has this label, or the table has all that this expression uses."""
        if any(loose(self.label(place)) == loose(label) for place in self.free):
            return True
        return self._is_formula(label) and all(loose(n) in self._places for n in columns_in(label))

    def label(self, place: int) -> str:
        return self.names[place] or str(place + 1)

    def candidates(self) -> list[int]:
        """The free columns that could be features."""
        if not any(self.names):
            return sorted(self.free)
        formulas = [found for found in self.derived.values() if isinstance(found, Formula)]
        unused = self.free - {place for formula in formulas for place in formula.places.values()}
        return [p for p in sorted(unused) if not _BOOKKEEPING.fullmatch(plain(self.names[p]))]

    def _numbers(self) -> set[str]:
        return {str(place + 1) for place in self.free}

    def _is_formula(self, text: str) -> bool:
        has_operation = re.search(r"[^\w\s]|\b(not|and|or|if)\s", text)
        return bool(has_operation and any(self.names)) and loose(text) not in self._places

    def _find(self, name: str) -> int:
        """For an expression, which may use a column that is claimed."""
        if (place := self._only(name, self._places.get(loose(name), []))) is None:
            raise UnknownNameError.among(f"column of {self.path}:", name, filter(None, self.names))
        return place

    def _only(self, alias: str, near: list[int], exactly: bool = False) -> int | None:
        same = [place for place in near if self.names[place].casefold() == alias.casefold()]
        unitless = [place for place in near if loose(self.names[place]) == loose(alias)]
        found = same if same or exactly else unitless or near
        if len(found) > 1:
            raise ShailError(
                f"{self.path} has {alias} in both column {found[0] + 1} and column "
                f"{found[1] + 1}. Remove one, or choose: --columns {alias}={found[0] + 1}"
            )
        return found[0] if found else None

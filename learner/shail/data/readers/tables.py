"""From the cells of a table to pairs, a block of rows at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.common.formatting import counted
from shail.data import excerpts
from shail.data.demonstrations import Demonstrations
from shail.data.origins import Origins
from shail.data.readers.blocks import Block, Cells, text_of
from shail.data.readers.columns import Matcher
from shail.data.readers.decisions import Decisions
from shail.data.readers.episodes import Marks, tell_of_final_states
from shail.data.readers.formulas import Formula
from shail.data.readers.header import Header
from shail.data.readers.limits import no_steps, require_within_limits
from shail.data.readers.numerals import Numerals, is_numeral
from shail.data.readers.packed import Packed, is_packed
from shail.data.vocabulary import CHOSEN, FLAG, Categories, Vocabulary, vocabulary_of
from shail_protocol.episodes import Flags, Floats, Integers
from shail_protocol.errors import ShailError, listing

type Arrays = dict[str, NDArray[Any]]
"""Each has an entry for each row."""


@dataclass(frozen=True)
class Reading:
    """What the user asked of one load."""

    matcher: Matcher
    sheet: str | None = None
    skip_incomplete: bool = False


class MissingValues(ShailError):
    """Of all the tables of a load, which give one `count` each."""

    def __init__(self, *counts: str) -> None:
        self.counts = counts
        super().__init__(
            f"{' '.join(counts[:20])} Fill those cells, or leave their rows out with "
            "--skip-incomplete (skip_incomplete=True in Python)."
        )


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


class Table:
    def __init__(self, header: Header, reading: Reading) -> None:
        self.header, self.path, self._skips = header, header.path, reading.skip_incomplete
        self.columns, self.note = reading.matcher.match(header), reading.matcher.note
        self.numerals = Numerals(self.path, self.note)
        self._environment = environment = reading.matcher.environment
        features = map(vocabulary_of, [*environment.features, *environment.candidates])
        parts = map(vocabulary_of, environment.action_space.parts)
        self._vocabularies = dict(zip(self.columns.features, features, strict=True))
        self._vocabularies.update(
            zip(self.columns.actions, [CHOSEN] if environment.candidates else parts, strict=True)
        )
        self._unpacked: dict[Packed, list[Cells]] = {}
        """Of the block at hand."""
        self._lead_ups: list[excerpts.LeadUp | None] = []
        """Of every step so far, if the table has that column."""
        self._teacher = header.teacher()
        self._teachers: dict[str, int] = {}
        """A number for each one's name."""

    def recognisers(self) -> dict[int, Callable[[str], bool]]:
        """For the columns that hold a step's values: what tells whether a cell could be one."""
        found: dict[int, Callable[[str], bool]] = {}
        for place, vocabulary in self._vocabularies.items():
            match self.header.derived.get(place):
                case Formula() as formula:
                    found |= dict.fromkeys(formula.numeric_places, _recogniser(Vocabulary()))
                case (packed, _):
                    found[packed.place] = is_packed
                case _:
                    found[place] = _recogniser(vocabulary)
        return found

    def read(self, blocks: Iterable[Block]) -> Demonstrations:
        grown: dict[str, _GrowingArray] = defaultdict(_GrowingArray)
        rows = 0
        for block in blocks:
            rows += len(block.rows)
            require_within_limits(self.path, rows, rows * len(self.columns.features))
            for name, array in self._convert(block).items():
                grown[name].add(array)
        whole = {name: growing.array() for name, growing in grown.items()}
        if "features" not in whole:
            raise no_steps(self.path)
        self.numerals.require_one_decimal_mark()
        marks = Marks(whole["starts"], whole["ends"], whole["final"], whole.get("labels"))
        tell_of_final_states(self.path, int(marks.final.sum()), self.note)
        episodes = marks.episodes()[~marks.final]
        demos = (self._decisions if self._environment.candidates else self._pairs)(whole, episodes)
        demos.columns = (self.columns.mapping,) if self.columns.mapping else ()
        return demos

    def _pairs(self, whole: Arrays, episodes: Integers) -> Demonstrations:
        is_open = whole["in_excerpt"] & np.isnan(whole["actions"]).all(axis=1)
        whole["actions"][is_open] = 0
        incomplete = self._incomplete(whole)
        demos = Demonstrations(
            whole["features"],
            whole["actions"].reshape(-1, *self._environment.action_space.shape),
            episodes,
            legal=whole["legal"] if self.columns.legal else None,
            origins=self._origins(whole),
        )
        return self._finished(demos, slice(None), incomplete, is_open)

    def _decisions(self, whole: Arrays, episodes: Integers) -> Demonstrations:
        chosen, names = whole["actions"][:, 0] == 1, self._environment.feature_names
        labels = whole["decisions"][:, None]
        if "labels" in whole:
            labels = np.column_stack([whole["labels"][~whole["final"]], labels])
        decisions = Decisions.of(self.path, whole["rows"], labels, chosen, whole["in_excerpt"])
        features, attributes = np.hsplit(whole["features"], [len(names)])
        features[:] = decisions.shared(features, names)
        incomplete = decisions.any(self._incomplete(whole))
        indices = decisions.indices(chosen)
        demos = Demonstrations(
            features[decisions.firsts],
            indices,
            episodes[decisions.firsts],
            candidates=decisions.lists(attributes),
            origins=self._origins(whole)[decisions.order[decisions.starts + indices]],
        )
        return self._finished(demos, decisions.firsts, incomplete, ~decisions.any(chosen))

    def _origins(self, whole: Arrays) -> Origins:
        teachers = None
        if self._teacher is not None:
            label = self.header.label(self._teacher)
            names = [name and f"{label} {name}" for name in self._teachers]
            teachers = np.array(names, object)[whole["teachers"]]
        return Origins.within(f"{self.path}, row", whole["rows"], teachers)

    def _incomplete(self, whole: Arrays) -> Flags:
        """Which rows lack a value, if they may be left out. Their gaps become zeros."""
        columns, counts = self.columns, Counter[str]()
        incomplete = np.zeros(len(whole["rows"]), bool)
        for places, values in (
            (columns.features, whole["features"]),
            (columns.actions, whole["actions"]),
            (columns.flags, whole["gaps"]),
        ):
            gaps = values if values.dtype == bool else np.isnan(values)
            for at in np.flatnonzero(gaps.any(axis=0)):
                counts[self.header.label(places[at])] += int(gaps[:, at].sum())
            incomplete |= gaps.any(axis=1)
            values[gaps] = 0
        if counts:
            rows = whole["rows"][incomplete]
            count = (
                f"{self.path} has empty or n/a cells in {counted(len(rows), 'row')}: "
                f"{listing(map(str, rows.tolist()), 10)} "
                f"({listing((f'{n:,} in column {label}' for label, n in counts.items()), 10)})."
            )
            if not self._skips:
                raise MissingValues(count)
            self.note(f"{count} Those steps are left out.")
        return incomplete

    def _finished(
        self, demos: Demonstrations, rows: Integers | slice, incomplete: Flags, is_open: Flags
    ) -> Demonstrations:
        """With the lead-ups of these rows, and without the questions that were left open."""
        if self._lead_ups:
            demos.lead_ups = excerpts.as_array(self._lead_ups)[rows]
        if is_open.all():
            columns = listing(map(self.header.label, self.columns.actions))
            raise ShailError(f"{self.path} has no answers. Fill in {columns} where you can.")
        if is_open.any():
            blanks = counted(int(is_open.sum()), "blank answer")
            self.note(f"Passed over in {self.path}: {blanks}.")
        if (unwanted := incomplete | is_open).all():
            raise no_steps(self.path)
        return demos.without(unwanted) if unwanted.any() else demos

    def _read_lead_ups(self, block: Block) -> Flags:
        """Returns which rows have one."""
        if (place := self.columns.lead_up) is None:
            return np.zeros(len(block.rows), bool)
        label, cells = self.header.label(place), text_of(block.column(place))
        found = [
            excerpts.from_cell(cell, self._environment, self.numerals.place(label, row))
            for row, cell in zip(block.rows, cells, strict=True)
        ]
        self._lead_ups += found
        return np.array([lead_up is not None for lead_up in found])

    def _convert(self, block: Block) -> Arrays:
        columns, self._unpacked = self.columns, {}
        flags = {"starts": columns.starts, "ends": columns.ends, "final": columns.final}
        if columns.episode is not None:
            flags |= {"starts": [], "ends": []}
        marks = {place: self._column(place, block) for places in flags.values() for place in places}
        part: Arrays = {name: np.zeros(len(block.rows), bool) for name in flags}
        for name, places in flags.items():
            for place in places:
                part[name] |= marks[place] == 1
        if columns.episode is None:
            part["ends"] |= part["final"]
        else:
            part["labels"] = self._labels(columns.episode, block, "episode")
        steps = ~part["final"]
        if not steps.any():
            return part
        if not steps.all():
            block, self._unpacked = block.only(steps), {}
        legal = self._columns(columns.legal, block)
        gaps = np.zeros((len(block.rows), len(columns.flags)), bool)
        gaps[:, : len(columns.legal)] = np.isnan(legal)
        for at, place in enumerate(columns.flags[len(columns.legal) :], len(columns.legal)):
            gaps[:, at] = place in marks and np.isnan(marks[place][steps])
        if columns.decision is not None:
            part["decisions"] = self._labels(columns.decision, block, "decision")
        in_excerpt = self._read_lead_ups(block)
        if columns.episode is None and not (columns.starts or columns.ends):
            part["starts"][steps] |= in_excerpt
        if self._teacher is not None:
            known, names = self._teachers, text_of(self._cells(self._teacher, block))
            part["teachers"] = np.array([known.setdefault(n.strip(), len(known)) for n in names])
        return part | {
            "in_excerpt": in_excerpt,
            "rows": np.array(block.rows),
            "features": self._columns(columns.features, block),
            "actions": self._columns(columns.actions, block),
            "legal": legal != 0,
            "gaps": gaps,
        }

    def _labels(self, place: int, block: Block, what: str) -> Integers:
        labels = [cell.strip() for cell in text_of(self._cells(place, block))]
        if "" in labels:
            where = self.numerals.place(self.header.label(place), block.rows[labels.index("")])
            raise ShailError(f"{where}: No value. Give every row its {what}.")
        # Only a change of label matters, and a hash takes less room than text.
        return np.array([hash(label) for label in labels])

    def _columns(self, places: list[int], block: Block) -> Floats:
        numbers = np.empty((len(block.rows), len(places)))
        for at, place in enumerate(places):
            numbers[:, at] = self._column(place, block)
        return numbers

    def _column(self, place: int, block: Block) -> Floats:
        vocabulary, cells = self._vocabularies.get(place, FLAG), self._cells(place, block)
        if isinstance(vocabulary, Categories):  # A category may be named like another's number.
            cells = text_of(cells)
        return self.numerals.read(self.header.label(place), vocabulary, block.rows, cells)

    def _cells(self, place: int, block: Block) -> Cells:
        match self.header.derived.get(place):
            case Formula() as formula:
                return formula(block, self.numerals)
            case (packed, index):
                if packed not in self._unpacked:
                    label = self.header.label(packed.place)
                    self._unpacked[packed] = packed.unpack(
                        text_of(block.column(packed.place)),
                        lambda at: self.numerals.place(label, block.rows[at]),
                    )
                return self._unpacked[packed][index]
        return block.column(place)


def _recogniser(vocabulary: Vocabulary) -> Callable[[str], bool]:
    return lambda cell: bool(cell.strip()) and (vocabulary.knows(cell) or is_numeral(cell))

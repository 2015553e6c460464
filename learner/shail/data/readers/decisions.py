"""A log with one row for each candidate, as one pair for each decision."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shail.data.candidates import Lists, filled
from shail.data.readers.blocks import Name
from shail.data.readers.limits import require_within_limits
from shail_protocol.actions import MOST_CANDIDATES
from shail_protocol.episodes import Flags, Floats, Integers
from shail_protocol.errors import LimitError, ShailError, listing


class Decisions(NamedTuple):
    table: Name
    rows: Integers
    """The numbers of the log's rows, one decision after another."""
    order: Integers
    """The places of those rows."""
    starts: Integers
    """Where in that order each decision starts."""

    @classmethod
    def of(
        cls, table: Name, rows: Integers, labels: NDArray[Any], chosen: Flags, asked: Flags
    ) -> Decisions:
        """Neighbouring rows with the same labels make a decision, and so a label may come again.

        In a log that was sorted by something else, all rows with the same labels do. A decision
        whose rows are `asked` is a question, and may have been left open.
        """
        changes = np.append(True, (labels[1:] != labels[:-1]).any(axis=1))
        found = cls(table, rows, np.arange(len(rows)), np.flatnonzero(changes))
        if not found.any(chosen | asked).all():
            _, firsts, kinds = np.unique(labels, axis=0, return_index=True, return_inverse=True)
            order = np.argsort(firsts[kinds], kind="stable")
            starts = np.flatnonzero(np.diff(kinds[order], prepend=-1))
            if len(starts) == chosen.sum():
                found = cls(table, rows[order], order, starts)
        found._require_one_chosen(chosen, asked)
        return found

    @property
    def counts(self) -> Integers:
        return np.diff(self.starts, append=len(self.order))

    @property
    def firsts(self) -> Integers:
        """The place of each decision's first row."""
        return self.order[self.starts]

    def any(self, flags: Flags) -> Flags:
        return np.logical_or.reduceat(flags[self.order], self.starts)

    def indices(self, chosen: Flags) -> Integers:
        """Of each chosen candidate in its list, or 0."""
        places = np.arange(len(self.order)) - np.repeat(self.starts, self.counts)
        return np.add.reduceat(places * chosen[self.order], self.starts)

    def lists(self, attributes: Floats) -> Lists:
        if self.counts.max() > MOST_CANDIDATES:
            raise LimitError(
                f"{self._place(int(self.counts.argmax()))} list {self.counts.max():,} candidates "
                f"for one decision. Give at most {MOST_CANDIDATES:,}."
            )
        require_within_limits(self.table, values=len(self.starts) * int(self.counts.max()))
        return Lists(attributes[self.order], filled(self.counts))

    def shared(self, features: Floats, names: list[str]) -> Floats:
        """The state's own features in every row, of which one row of a decision may give them."""
        low, high = (f.reduceat(features[self.order], self.starts) for f in (np.fmin, np.fmax))
        for decision, at in np.argwhere(low < high):
            raise ShailError(
                f"{self._place(decision)} are one decision, but {names[at]} is both "
                f"{low[decision, at]:.15g} and {high[decision, at]:.15g} there. Give a feature of "
                "the state one value in all of them, or declare it as a candidate's attribute."
            )
        spread = np.empty_like(features)
        spread[self.order] = np.repeat(low, self.counts, axis=0)
        return spread

    def _require_one_chosen(self, chosen: Flags, asked: Flags) -> None:
        counts = np.add.reduceat(chosen[self.order].astype(np.int64), self.starts)
        if len(faulty := np.flatnonzero((counts > 1) | ~self.any(chosen | asked))):
            others = listing(map(str, self.rows[self.starts[faulty[1:]]].tolist()))
            raise ShailError(
                f"{self._place(faulty[0])} are one decision, in which {counts[faulty[0]]} "
                "candidates are chosen. Mark exactly one, and give each decision its own label."
                + (f" So it is with the decisions that start in rows {others}." if others else "")
            )

    def _place(self, decision: int) -> str:
        rows = self.rows[self.starts[decision] :][: self.counts[decision]].tolist()
        is_span = rows[-1] - rows[0] == len(rows) - 1
        shown = f"{rows[0]} to {rows[-1]}" if is_span else listing(map(str, rows))
        return f"{self.table}, rows {shown}"

"""Lists of candidates, one for each decision, kept without padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from shail.data.nested import Nesting
from shail.data.vocabulary import checked_features
from shail_protocol.environment import Feature
from shail_protocol.episodes import Flags, Floats, Integers
from shail_protocol.errors import ShailError


@dataclass(frozen=True)
class Lists:
    rows: Floats
    """(candidates, attributes): those on offer, one decision after another."""
    legal: Flags
    """(decisions, longest list): the places that they have in their lists."""

    @classmethod
    def of(cls, given: Any, legal: Flags | None, attributes: Sequence[Feature] = ()) -> Lists:
        """From a padded array and its `legal`, or a list for each decision.

        With `attributes`, a candidate may be a dict, and its categories may have their names.
        """
        if legal is not None and np.ndim(given[0]) == 2 and np.shape(given)[:2] == legal.shape:
            rows = np.asarray(given)[legal]
        elif legal is not None:
            raise ShailError(
                f"legal has shape {legal.shape}. Pad the candidates to that, or leave legal out."
            )
        else:
            legal = filled(np.array([len(listed) for listed in given]))
            rows = _stacked([listed for listed in given if len(listed)], attributes)
        if not (offered := legal.any(axis=1)).all():
            raise ShailError(f"pair {offered.argmin()} has no candidates. Give at least one.")
        return cls(rows, legal)

    @classmethod
    def join(cls, parts: Sequence[Lists]) -> Lists:
        longest = max(part.legal.shape[1] for part in parts)
        legal = [np.pad(p.legal, [(0, 0), (0, longest - p.legal.shape[1])]) for p in parts]
        return cls(np.concatenate([part.rows for part in parts]), np.concatenate(legal))

    def __getitem__(self, decisions: Any) -> Lists:
        counts, legal = self.counts[decisions], self.legal[decisions]
        shifts = self.starts[decisions] - (counts.cumsum() - counts)
        rows = self.rows[np.arange(counts.sum()) + np.repeat(shifts, counts)]
        return Lists(rows, legal[:, : np.flatnonzero(legal.any(axis=0)).max(initial=0) + 1])

    @property
    def counts(self) -> Integers:
        return np.asarray(np.count_nonzero(self.legal, axis=1))

    @property
    def starts(self) -> Integers:
        """Each decision's first row."""
        return np.append(0, self.counts.cumsum()[:-1])

    @property
    def owners(self) -> Integers:
        """Each row's decision."""
        return np.nonzero(self.legal)[0]

    def padded(self) -> Floats:
        padded = np.zeros((*self.legal.shape, self.rows.shape[1]))
        padded[self.legal] = self.rows
        return padded

    def checked(self, attributes: Sequence[Feature], origin: Callable[[int], str]) -> Lists:
        """With numbers that these attributes can have. `origin` says where a decision is."""
        owners = self.owners
        rows = checked_features(attributes, self.rows, lambda row: origin(owners[row]), "attribute")
        return Lists(rows, self.legal)

    def fingerprints(self) -> Floats:
        """A number that equal lists share. It holds a fraction if the list does."""
        return np.array(
            [
                int.from_bytes(blake2b(rows.tobytes(), digest_size=6).digest())
                + (rows % 1).any() / 2
                for rows in np.split(self.rows + 0.0, self.starts[1:])
            ]
        )


def filled(counts: Integers) -> Flags:
    """The `legal` of lists of these lengths."""
    return np.arange(counts.max(initial=0)) < counts[:, None]


def _stacked(lists: list[Any], attributes: Sequence[Feature]) -> Floats:
    read = Nesting.of_features(attributes).array if attributes else np.asarray
    try:
        return np.concatenate([read(listed).reshape(len(listed), -1) for listed in lists])
    except ValueError:
        raise ShailError(
            "The candidates differ in their number of attributes, or there are none. "
            "Give a list for each decision, with the same attributes for each candidate."
        ) from None

"""Pairs in which the action is one of a list of candidates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shail.data.candidates import Lists
from shail.fitting.likelihood import Pairs
from shail.policies.distributions import Distribution
from shail.policies.listwise import ListDistribution, Listwise
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Actions, Flags, Floats, Integers

SHORTLIST = 16
"""Gradient descent sees the chosen candidate among a random few of its rivals. That leaves the
optimum of a softmax where it was (McFadden 1978)."""

AMONG_SHORTLIST = Distribution(
    ActionSpace.of_choices(tuple(map(str, range(SHORTLIST)))), np.zeros(0), np.zeros(0), np.zeros(0)
)


@dataclass(frozen=True)
class ListPairs(Pairs):
    """`inputs` is φ(s, a), with a row for each flag that `legal` sets. Weights are (1, inputs)."""

    legal: Flags

    def __post_init__(self) -> None:
        object.__setattr__(self, "distribution", ListDistribution.over(self._lists.counts))

    @classmethod
    def of(cls, lists: Lists, actions: Actions, attributes: int = 0) -> ListPairs:
        distribution = ListDistribution.over(lists.counts)
        return cls(distribution, lists.rows, actions, lists.legal, attributes=attributes)

    def __getitem__(self, rows: Any) -> ListPairs:
        lists = self._lists[rows]
        return replace(self, inputs=lists.rows, actions=self.actions[rows], legal=lists.legal)

    @cached_property
    def targets(self) -> Floats:
        decisions, places = np.nonzero(self.legal)
        return np.asarray(places == self.actions[decisions], np.float64)[:, None]

    @property
    def rarities(self) -> Floats:
        """A place in a list means nothing."""
        return np.ones(len(self))

    def only(self, parts: list[int]) -> ListPairs:
        return self

    def merged(self) -> ListPairs:
        return self

    def by_pair(self, values: Floats) -> Floats:
        return np.asarray(self._listwise.totals(values[..., None]))

    def by_row(self, values: Floats) -> Floats:
        return np.asarray(self._listwise.repeated(values)[..., 0])

    def shortlists(self, pairs: Integers, rng: np.random.Generator) -> tuple[Integers, Flags]:
        """For each of these pairs the rows of a few candidates, of which the chosen is the first,
        and which of them are no padding."""
        counts, starts = self._listwise.counts[pairs, None], self._lists.starts[pairs, None]
        chosen = np.flatnonzero(self.targets)[pairs, None] - starts
        # One rival from each of equal stretches of the rest, so that none is drawn twice.
        rivals = np.maximum(counts - 1, SHORTLIST - 1)
        edges = 1 + np.arange(SHORTLIST) * rivals // (SHORTLIST - 1)
        offsets = rng.integers(edges[..., :-1], edges[..., 1:])
        offsets = np.concatenate([np.zeros_like(chosen), offsets], axis=-1)
        return starts + (chosen + offsets) % counts, offsets < counts

    @cached_property
    def _lists(self) -> Lists:
        return Lists(self.inputs, self.legal)

    @property
    def _listwise(self) -> Listwise:
        listwise: Listwise = self.distribution.choices[0]
        return listwise

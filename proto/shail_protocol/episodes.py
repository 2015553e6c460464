"""Episodes to play and what came of them, as arrays. `simulator.proto` explains the fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]
type Seeds = NDArray[np.uint64]
type Actions = NDArray[Any]
"""Codes: integers (n,) for a single choice, and else floats (n, parts)."""
type Columns = dict[str, NDArray[Any]]

RUNNING, TERMINATED, TRUNCATED = range(3)


def stacked(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One after another. Where their lists of candidates differ in length, 0 pads the shorter."""
    if len({array.shape[1:2] for array in arrays}) == 1:
        return np.concatenate(arrays)
    shape = sum(map(len, arrays)), max(array.shape[1] for array in arrays), *arrays[0].shape[2:]
    joined, start = np.zeros(shape, np.result_type(*{array.dtype for array in arrays})), 0
    for array in arrays:
        joined[start : start + len(array), : array.shape[1]] = array
        start += len(array)
    return joined


def padded(lists: Sequence[Floats]) -> tuple[Floats, Flags]:
    """The columns `candidates` and `legal`, from each state's (candidates, attributes)."""
    candidates, counts = stacked([one[None] for one in lists]), np.array(list(map(len, lists)))
    return candidates, np.arange(candidates.shape[1]) < counts[:, None]


@dataclass(frozen=True)
class Episodes:
    environment: str
    seeds: Seeds
    columns: tuple[str, ...] = ()
    test: bool = False
    horizon: int = 0
    expert: str = ""
    options: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.seeds)

    def __getitem__(self, part: slice) -> Episodes:
        return replace(self, seeds=self.seeds[part])


@dataclass(frozen=True)
class LinearPolicies:
    weights: Floats  # (policies, outputs, features + 1)
    players: Integers  # (episodes,)
    sample: bool = False
    spreads: Floats = field(default_factory=lambda: np.zeros(0))  # (numbers,)
    layers: tuple[tuple[Floats, Floats], ...] = ()
    """A network of the features, whose outputs are added to those of every policy."""

    @property
    def nbytes(self) -> int:
        """Without the players."""
        arrays = self.weights, self.spreads, *chain.from_iterable(self.layers)
        return sum(array.nbytes for array in arrays)

    def __getitem__(self, part: slice) -> LinearPolicies:
        """The policies of these episodes alone."""
        if len(self.weights) == 1:
            return replace(self, players=self.players[part])
        used, players = np.unique(self.players[part], return_inverse=True)
        return replace(self, weights=self.weights[used], players=players)


@dataclass(frozen=True)
class SavedPolicies:
    policy: bytes
    variants: LinearPolicies | None = None
    """Weights that stand in for the policy's own, and their players."""

    @property
    def nbytes(self) -> int:
        return len(self.policy) + (self.variants.nbytes if self.variants else 0)

    def __getitem__(self, part: slice) -> SavedPolicies:
        return replace(self, variants=self.variants and self.variants[part])


type SentPolicies = LinearPolicies | SavedPolicies


class Report(NamedTuple):
    """One reply of `Play`: a row for each episode that was running."""

    columns: Columns
    endings: NDArray[np.uint8]


@dataclass(frozen=True)
class Rollouts:
    """Whole episodes, one after another.

    A column has a row for each state, so one more than the episode has actions. Where
    `actions` is None, it has instead one row for each episode: its total.
    """

    lengths: NDArray[Any]
    endings: NDArray[np.uint8]
    columns: Columns
    actions: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def episode_of_step(self) -> Integers:
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def first_steps(self) -> Integers:
        """Where each episode starts among the steps."""
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    @property
    def rows_before(self) -> Integers:
        """For each step, the row of the state that it starts from. The next row is its result."""
        return np.arange(self.steps) + self.episode_of_step

    @staticmethod
    def join(parts: Sequence[Rollouts]) -> Rollouts:
        if len(parts) == 1:
            return parts[0]
        actions = [part.actions for part in parts if part.actions is not None]
        return Rollouts(
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.endings for part in parts]),
            {name: stacked([part.columns[name] for part in parts]) for name in parts[0].columns},
            np.concatenate(actions) if actions else None,
        )

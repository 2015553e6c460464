"""Demonstrated state-action pairs."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shail.storage import PathLike, refuse_to_overwrite, staged
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, listing

MOST_PAIRS = 10**7


class Demonstrations:
    """Pairs, checked on construction.

    features: (pairs, d). A category is its number in `Feature.codes`.
    actions: (pairs,), numbered as the environment does.
    episodes: (pairs,), the number of each pair's episode. By default there is one.
    legal: (pairs, actions), which actions were allowed. By default all were.
    expert: the name or the function of the simulated expert that acted, if one did.
    """

    def __init__(
        self,
        features: ArrayLike,
        actions: ArrayLike,
        episodes: ArrayLike | None = None,
        *,
        legal: ArrayLike | None = None,
        expert: str | Callable[..., ArrayLike] | None = None,
    ) -> None:
        try:
            self.features, numbers = np.array(features, float), np.array(actions, float)
        except (TypeError, ValueError) as error:
            raise ShailError(f"Demonstrations must be arrays of numbers: {error}.") from None
        self.episodes = np.zeros(numbers.shape, int) if episodes is None else np.array(episodes)
        self.legal = None if legal is None else np.asarray(legal) != 0
        self.expert = expert

        if not numbers.size:
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        for name, array, axes in (
            ("actions", numbers, 1),
            ("features", self.features, 2),
            ("episodes", self.episodes, 1),
            ("legal", self.legal, 2),
        ):
            if array is not None and (array.ndim != axes or len(array) != numbers.size):
                raise ShailError(
                    f"{name} has shape {array.shape}. "
                    f"Give {'a row' if axes == 2 else 'a number'} for each of {numbers.size} pairs."
                )
        for pair, column in np.argwhere(~np.isfinite(self.features))[:1]:
            raise ShailError(
                f"features[{pair}, {column}] is {self.features[pair, column]}. Give finite numbers."
            )
        for pair in np.flatnonzero((numbers != numbers.round()) | (abs(numbers) > 2**31))[:1]:
            raise ShailError(f"actions[{pair}] is {numbers[pair]}. Give the number of an action.")
        self.actions = numbers.astype(np.int64)

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Demonstrations: {len(self)} pairs of {self.features.shape[1]} features>"

    def __getitem__(self, rows: Any) -> "Demonstrations":
        return Demonstrations(
            self.features[rows],
            self.actions[rows],
            self.episodes[rows],
            legal=None if self.legal is None else self.legal[rows],
            expert=self.expert,
        )

    def origin(self, pair: int) -> str:
        """Where a pair came from, such as "mine.csv, row 12"."""
        return f"demonstrations.csv, row {pair + 2}"

    def extended(self, more: "Demonstrations | None") -> "Demonstrations":
        raise NotImplementedError

    def require_fit(self, environment: Environment) -> None:
        if self.features.shape[1] != len(environment.features):
            raise ShailError(
                f"The demonstrations have {self.features.shape[1]} features, and "
                f"{environment.name} has {len(environment.features)}: "
                f"{listing(environment.feature_names)}. Give exactly those."
            )
        first, count = environment.first_action, len(environment.actions)
        for pair in np.flatnonzero((self.actions < first) | (self.actions >= first + count))[:1]:
            raise ShailError(
                f"actions[{pair}] is {self.actions[pair]}. "
                f"The actions of {environment.name} are {first} to {first + count - 1}."
            )
        if self.legal is None:
            return
        if self.legal.shape[1] != count:
            raise ShailError(f"legal has shape {self.legal.shape}. Give {count} flags a pair.")
        for pair in np.flatnonzero(~self.legal[np.arange(len(self)), self.actions - first])[:1]:
            raise ShailError(
                f"actions[{pair}] is {self.actions[pair]}, which was illegal there. "
                "Mend or remove that pair."
            )

    def save(self, path: PathLike, environment: Environment, force: bool = False) -> None:
        """Write a CSV file from which `load_demonstrations` gets the very same numbers."""
        self.require_fit(environment)
        refuse_to_overwrite(Path(path), force)
        whole = (self.features == self.features.round()) & (abs(self.features) < 2**53)
        columns = {"episode": self.episodes}
        for name, column, is_whole in zip(
            environment.feature_names, self.features.T, whole.all(axis=0), strict=True
        ):
            columns[name] = column.astype(np.int64) if is_whole else column
        columns["action"] = self.actions
        if self.legal is not None:
            for number, flags in enumerate(self.legal.T, environment.first_action):
                columns[f"legal_{number}"] = flags.astype(np.uint8)
        with staged(Path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            for start in range(0, len(self), 10_000):
                block = (column[start : start + 10_000].tolist() for column in columns.values())
                writer.writerows(zip(*block, strict=True))

"""Demonstrated state-action pairs."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.storage import PathLike, refuse_to_overwrite, staged
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, listing


@dataclass(frozen=True, eq=False)
class Demonstrations:
    """`features` is (pairs, d), and `actions` (pairs,), numbered as the environment does.

    `episodes` numbers the episode of each pair. `expert` names the simulated expert that acted.
    """

    features: NDArray[Any]
    actions: NDArray[Any]
    episodes: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    expert: str | None = None

    def __post_init__(self) -> None:
        try:
            features, actions = np.array(self.features, float), np.array(self.actions, float)
        except (TypeError, ValueError) as error:
            raise ShailError(f"Demonstrations must be arrays of numbers: {error}.") from None
        episodes = np.asarray(self.episodes if len(self.episodes) else np.zeros(actions.shape, int))
        if features.ndim != 2 or not actions.shape == episodes.shape == features.shape[:1]:
            raise ShailError(
                f"The features have shape {features.shape} and the actions {actions.shape}. "
                "Give a row of features, an action and, if any, an episode for each pair."
            )
        if not len(actions):
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        if len(faults := np.argwhere(~np.isfinite(features))):
            pair, column = faults[0]
            raise ShailError(
                f"features[{pair}, {column}] is {features[pair, column]}. Give finite numbers."
            )
        if len(faults := np.flatnonzero((actions != actions.round()) | (abs(actions) > 2**31))):
            raise ShailError(
                f"actions[{faults[0]}] is {actions[faults[0]]}. Give the number of an action."
            )
        object.__setattr__(self, "features", features)
        object.__setattr__(self, "actions", actions.astype(np.int64))
        object.__setattr__(self, "episodes", episodes)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, part: slice) -> "Demonstrations":
        return Demonstrations(
            self.features[part], self.actions[part], self.episodes[part], self.expert
        )

    def require_fit(self, environment: Environment) -> None:
        if self.features.shape[1] != len(environment.features):
            raise ShailError(
                f"The demonstrations have {self.features.shape[1]} features, and "
                f"{environment.name} has {len(environment.features)}: "
                f"{listing(environment.feature_names)}. Give exactly those."
            )
        first, last = (
            environment.first_action,
            environment.first_action + len(environment.actions) - 1,
        )
        if len(faults := np.flatnonzero((self.actions < first) | (self.actions > last))):
            raise ShailError(
                f"actions[{faults[0]}] is {self.actions[faults[0]]}. "
                f"The actions of {environment.name} are {first} to {last}."
            )

    def save(self, path: PathLike, environment: Environment, force: bool = False) -> None:
        """Write a CSV file from which `load_demonstrations` gets the very same numbers."""
        self.require_fit(environment)
        refuse_to_overwrite(Path(path), force)
        whole = (self.features == self.features.round()) & (abs(self.features) < 2**53)
        columns = [
            column.astype(np.int64) if is_whole else column
            for column, is_whole in zip(self.features.T, whole.all(axis=0), strict=True)
        ]
        columns = [self.episodes, *columns, self.actions]
        with staged(Path(path)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["episode", *environment.feature_names, "action"])
            for start in range(0, len(self), 10_000):
                block = (column[start : start + 10_000].tolist() for column in columns)
                writer.writerows(zip(*block, strict=True))

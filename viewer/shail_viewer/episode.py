"""One episode, as scenes draw it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shail.runs.replays import Replay
from shail_protocol.episodes import RUNNING, Floats


@dataclass(eq=False)
class Episode:
    """Each column has a row for each state, so one more than there are actions.

    Actions count from 0. Both are arrays in a replay, and growing lists while a person plays.
    """

    columns: Mapping[str, Any]
    actions: Any
    ending: int = RUNNING
    rewards: Mapping[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.actions)

    def between(self, column: str, time: float) -> tuple[Floats, Floats, float]:
        """The rows before and after a time, and how far it is from the one to the other."""
        rows, step = self.columns[column], int(time)
        before, after = rows[step], rows[min(step + 1, len(self))]
        return np.asarray(before, float), np.asarray(after, float), time - step

    def total(self, reward: str, steps: int | None = None) -> float:
        return float(self.rewards[reward][:steps].sum()) if reward in self.rewards else 0.0


def episodes_of(replay: Replay) -> list[Episode]:
    rollouts, episodes = replay.rollouts, []
    assert rollouts.actions is not None
    for index, first in enumerate(rollouts.first_steps.tolist()):
        last = first + int(rollouts.lengths[index])
        steps, states = slice(first, last), slice(first + index, last + index + 1)
        episodes.append(
            Episode(
                {name: column[states] for name, column in rollouts.columns.items()},
                rollouts.actions[steps],
                int(rollouts.endings[index]),
                {name: values[steps] for name, values in replay.rewards.items()},
            )
        )
    return episodes

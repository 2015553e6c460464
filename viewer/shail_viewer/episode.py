"""One episode, as scenes draw it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from shail.runs.replays import Replay
from shail_protocol.episodes import RUNNING, Floats, Integers


@dataclass(eq=False)
class Episode:
    """Each column has a row for each state, so one more than there are actions.

    Actions are codes. Both are arrays in a replay, and growing lists while a person plays.
    """

    columns: Mapping[str, Any]
    actions: Any
    ending: int = RUNNING
    rewards: Mapping[str, Floats] = field(default_factory=dict)
    scale: Scale | None = None
    """Shared by the episodes that are shown side by side."""
    number: int = 1
    """Among the episodes that were measured."""

    def __len__(self) -> int:
        return len(self.actions)

    def between(self, column: str, time: float) -> tuple[Floats, Floats, float]:
        """The rows before and after a time, and how far it is from the one to the other."""
        rows, step = self.columns[column], int(time)
        before, after = rows[step], rows[min(step + 1, len(self))]
        return np.asarray(before, float), np.asarray(after, float), time - step

    def total(self, reward: str, steps: int | None = None) -> float:
        return float(self.rewards[reward][:steps].sum()) if reward in self.rewards else 0.0


@dataclass(frozen=True)
class Scale:
    """What some episodes of one environment span, so that all are drawn on the same axes."""

    episodes: Sequence[Episode]

    @cached_property
    def steps(self) -> int:
        return max(map(len, self.episodes))

    @cached_property
    def features(self) -> Floats:
        """The lowest and the highest of each: (2, features)."""
        return _extremes([episode.columns["features"] for episode in self.episodes])

    @cached_property
    def actions(self) -> Floats:
        """The lowest and the highest code of each part: (2, parts)."""
        return _extremes([np.reshape(e.actions, (len(e), -1)) for e in self.episodes])

    @cached_property
    def changes(self) -> Integers:
        """How often each feature changes."""
        rows = (np.asarray(episode.columns["features"]) for episode in self.episodes)
        return np.asarray(sum(np.count_nonzero(r[1:] != r[:-1], axis=0) for r in rows))


def _extremes(tables: Sequence[Any]) -> Floats:
    lows, highs = ([extreme(table, axis=0) for table in tables] for extreme in (np.min, np.max))
    return np.array([np.min(lows, axis=0), np.max(highs, axis=0)], float)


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
                number=replay.numbers[index],
            )
        )
    return sorted(episodes, key=lambda episode: episode.number)

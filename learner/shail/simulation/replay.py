"""Every step that training simulates, kept so that it can be used again."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from shail_protocol.episodes import Actions, Flags, Floats, Integers, Rollouts, stacked

MOST_NUMBERS = 10**7
"""In the inputs that a replay holds: 80 MB. Beyond that, its oldest episodes go."""


MOST_RAW_NUMBERS = 2 * 10**6
"""In the raw episodes, which a run folder keeps."""


class Episode(NamedTuple):
    """Decisions, and what each one earned. `inputs` and `legal` have the last state's row too.

    `legal` leaves out what the rules forbid. With candidates, `inputs` has a row for each flag
    that it sets, and not for each state.
    """

    inputs: Floats
    legal: Flags | None
    actions: Actions
    rewards: Floats
    terminated: bool
    steps: int
    """Of the simulator: more than the decisions, where each action is held."""


class Transitions(NamedTuple):
    """The decisions of some episodes, one episode after another."""

    inputs: Floats
    legal: Flags | None
    before: Integers
    """For each decision, its state among those. The next state is where it led."""
    actions: Actions
    rewards: Floats
    terminated: Flags
    lengths: Integers

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self:
        def joined(field: str) -> Any:
            parts = [getattr(episode, field) for episode in episodes]
            return None if parts[0] is None else stacked(parts)

        lengths = np.array([len(episode.rewards) for episode in episodes])
        before = np.arange(lengths.sum()) + np.repeat(np.arange(len(lengths)), lengths)
        terminated = np.zeros(len(before), bool)
        terminated[lengths.cumsum() - 1] = [episode.terminated for episode in episodes]
        steps = joined("actions"), joined("rewards"), terminated
        return cls(joined("inputs"), joined("legal"), before, *steps, lengths)

    @property
    def left(self) -> Integers:
        """For each decision, how many its episode has left, itself included."""
        ends = np.repeat(self.lengths.cumsum(), self.lengths)
        return np.asarray(ends - np.arange(len(ends)))

    @property
    def first_inputs(self) -> Floats:
        return np.asarray(self.inputs[self.before[self.lengths.cumsum() - self.lengths]])


class Replay:
    def __init__(self) -> None:
        self.episodes: deque[Episode] = deque()
        self.rollouts: deque[Rollouts] = deque()
        """The latest of them as they were reported: raw features, signals, actions and endings."""
        self.added = 0
        """All the decisions that it was ever given."""
        self._numbers = self._raw_numbers = 0

    def add(self, episodes: Iterable[Episode], rollouts: Rollouts | None = None) -> None:
        if rollouts is not None:
            self.rollouts.append(rollouts)
            self._raw_numbers += _size(rollouts)
        while self._raw_numbers > MOST_RAW_NUMBERS:
            self._raw_numbers -= _size(self.rollouts.popleft())
        for episode in episodes:
            self.episodes.append(episode)
            self.added += len(episode.rewards)
            self._numbers += episode.inputs.size
        while self._numbers > MOST_NUMBERS and len(self.episodes) > 2:
            self._numbers -= self.episodes.popleft().inputs.size

    def latest(self, decisions: float = np.inf) -> list[Episode]:
        """The last episodes, up to the one that brings them to so many decisions."""
        found = []
        for episode in reversed(self.episodes):
            found.append(episode)
            if (decisions := decisions - len(episode.rewards)) <= 0:
                break
        return found[::-1]


def _size(rollouts: Rollouts) -> int:
    return sum(column.size for column in rollouts.columns.values())

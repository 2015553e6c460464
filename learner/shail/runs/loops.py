"""Playing episodes that have no time limit, without following a policy that is stuck in a loop."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from shail.simulation.actors import Actor
from shail.simulation.simulator import EndlessEpisode, Simulator
from shail_protocol.episodes import TRUNCATED, Episodes, Rollouts
from shail_protocol.watchdog import Tick

FIRST_LOOK, EARLIEST_LOOK = 10_000, 1000
"""The step at which an episode is checked: before any has ended, and at the earliest."""
TIMES_LONGEST = 10
"""A loop may yet be ended by a clock that the features do not show. It is taken for endless only
after this many times the longest episode that has ended."""
LONGEST_LOOP = 100


@dataclass
class LoopGuard:
    simulator: Simulator
    _longest: int = 0

    def roll_out(self, episodes: Episodes, actor: Actor, tick: Tick) -> Iterator[Rollouts]:
        """Every step of whole episodes. Raises `EndlessEpisode` for one that will not end."""
        columns = dict.fromkeys([*episodes.columns, *self.simulator.environment.observed])
        episodes = replace(episodes, columns=tuple(columns))
        look = max(TIMES_LONGEST * self._longest, EARLIEST_LOOK) if self._longest else FIRST_LOOK
        done = 0
        for horizon in min(look, episodes.horizon), episodes.horizon:
            left = replace(episodes[done:], horizon=horizon)
            for chunk in self.simulator.roll_out(left, actor[done:], tick=tick):
                self.simulator.require_ended(chunk)
                cut = np.flatnonzero((chunk.endings == TRUNCATED) & (chunk.lengths >= horizon))
                if len(cut):
                    self._refuse_loops(chunk, cut.tolist())
                    break
                self._longest, done = max(self._longest, chunk.lengths.max()), done + len(chunk)
                yield chunk
            else:
                return

    def _refuse_loops(self, chunk: Rollouts, unfinished: list[int]) -> None:
        """A loop repeats its states and signals exactly, all through the later half."""
        for episode in unfinished:
            rows = chunk.rows_before[chunk.episode_of_step == episode]
            later = [column[rows[len(rows) // 2 :]] for column in chunk.columns.values()]
            for period in range(1, LONGEST_LOOP + 1):
                if all(np.array_equal(column[period:], column[:-period]) for column in later):
                    raise EndlessEpisode(
                        f"An episode of {self.simulator.environment.name} was still going round "
                        f"the same loop after {len(rows):,} steps. Give --horizon N, to cut "
                        "episodes there or to allow longer ones."
                    )

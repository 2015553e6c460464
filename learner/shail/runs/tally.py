"""Running totals of one player's episodes."""

from copy import copy, deepcopy
from typing import Self

import numpy as np
from msgspec.structs import replace

from shail.common.statistics import Ratio
from shail.rewards.reward import Reward
from shail.runs.results import Result
from shail_protocol.episodes import Rollouts


class Tally:
    def __init__(
        self, signals: list[str], shaping: Reward | None, score: Reward | None, per_step: bool
    ) -> None:
        """`per_step` makes the score a mean over steps."""
        self._signals, self._shaping, self._score = signals, shaping, score
        self._per_step, rewards = per_step, [reward for reward in (shaping, score) if reward]
        self.columns = [*signals, *(name for reward in rewards for name in reward.columns)]
        self.totals = all(reward.is_affine for reward in rewards)
        """Whether each episode's totals of the columns are enough."""
        self._means = {"shaping": Ratio(), "score": Ratio()}
        self._sums, self._episodes, self._steps = np.zeros(len(signals)), 0, 0
        self.endless = False
        """Whether an episode never ended. The mean of the others would flatter."""

    def copy(self) -> Self:
        twin = copy(self)
        twin._means, twin._sums = deepcopy(self._means), self._sums.copy()
        return twin

    def add(self, chunk: Rollouts) -> None:
        ones = np.ones(len(chunk))
        if self._shaping:
            self._means["shaping"].add(self._shaping.of_episodes(chunk), ones)
        if self._score:
            per = chunk.lengths * ones if self._per_step else ones
            self._means["score"].add(self._score.of_episodes(chunk), per)
        rows = slice(None) if self.totals else chunk.rows_before + 1
        self._sums += [chunk.columns[name][rows].sum(dtype=np.float64) for name in self._signals]
        self._episodes += len(chunk)
        self._steps += chunk.steps

    def fill(self, result: Result) -> Result:
        """The result, with the figures of these episodes."""
        if self.endless or not self._episodes:
            return replace(result, endless=self.endless)
        shaping, score = self._means["shaping"], self._means["score"]
        return replace(
            result,
            shaping_value=shaping.value,
            shaping_ci=shaping.interval,
            score=score.value,
            score_ci=score.interval,
            episode_length=self._steps / self._episodes,
            signals=dict(zip(self._signals, (self._sums / self._episodes).tolist(), strict=True)),
            episodes=self._episodes,
            simulator_steps=self._steps,
        )

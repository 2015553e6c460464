"""Running totals of one player's episodes."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Self

import numpy as np
from msgspec.structs import replace

from shail.common.statistics import Ratio
from shail.rewards.reward import Reward
from shail.runs.results import Difference, Result, Worst
from shail.runs.safety import Extreme
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats, Rollouts


class Tally:
    def __init__(
        self,
        environment: Environment,
        rewards: Mapping[str, Reward],
        per_step: bool,
        penalised: Mapping[str, bool],
    ) -> None:
        """`rewards` has `shaping` and `score`, if known. `per_step` makes the score a mean over
        steps. `penalised` is what `penalised_signals` gives."""
        signals = environment.signal_names
        self._signals, self._rewards = signals, rewards
        self._per_step, self._penalised = per_step, penalised
        self.columns = [*signals, *(name for reward in rewards.values() for name in reward.columns)]
        self.totals = not environment.open_ended and all(r.is_affine for r in rewards.values())
        """Whether each episode's totals of the columns are enough. Loops show only in steps."""
        self._means: dict[str, Ratio] = defaultdict(Ratio)
        self._leads: dict[str, Ratio] = defaultdict(Ratio)
        self._losses = {name: Extreme() for name in rewards}
        self._risks = {name: Extreme() for name in penalised}
        self._sums, self._episodes, self._steps = np.zeros(len(signals)), 0, 0
        self._batch: dict[str, list[Floats]] = defaultdict(list)
        self.endless = False
        """Whether an episode never ended. The mean of the others would flatter."""

    def with_new_batch(self) -> Self:
        """A copy to add the next episodes to, so that they can be dropped if time runs out."""
        twin = copy(self)
        for name in "_means", "_leads", "_losses", "_risks", "_sums":
            setattr(twin, name, deepcopy(getattr(self, name)))
        twin._batch = defaultdict(list)
        return twin

    def add(self, chunk: Rollouts) -> None:
        ones = np.ones(len(chunk))
        for name, reward in self._rewards.items():
            earned = reward.of_episodes(chunk)
            per = chunk.lengths * ones if name == "score" and self._per_step else ones
            self._means[name].add(earned, per)
            self._losses[name].add(-earned / per)
            self._batch[name].append(np.stack([earned, per]))
        rows = slice(None) if self.totals else chunk.rows_before + 1
        self._sums += [chunk.columns[name][rows].sum(dtype=np.float64) for name in self._signals]
        for name, is_two_sided in self._penalised.items():
            amounts = chunk.columns[name][rows].astype(np.float64)
            if not self.totals:
                amounts = np.abs(amounts) if is_two_sided else amounts
                amounts = np.add.reduceat(amounts, chunk.first_steps)
            self._risks[name].add(amounts)
        self._episodes += len(chunk)
        self._steps += chunk.steps

    def pair_with(self, other: Tally) -> None:
        """Set this batch against another player's batch of the same episodes."""
        if self.endless or other.endless:
            self._leads.clear()
            return
        for name in self._rewards:
            both = np.hstack(self._batch[name]), np.hstack(other._batch[name])
            self._leads[name].add(*np.stack(both, axis=1))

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
            risks={name: extreme.risk for name, extreme in self._risks.items()},
            worst={name: Worst(e.episode, -e.highest) for name, e in self._losses.items()},
            differences={n: Difference(r.value, r.interval) for n, r in self._leads.items()},
            episodes=self._episodes,
            simulator_steps=self._steps,
        )

"""How a policy, or an expert, does on episodes that training never saw."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import numpy as np

from shail.budget import Budget, BudgetSpent
from shail.demonstrations import Demonstrations
from shail.policy import Policy
from shail.replays import Replay
from shail.rewards import Reward, Steps
from shail.run import Result, Run
from shail.seeds import Series
from shail.settings import MOST_EPISODES, Settings, default_episodes, require_range
from shail.simulator import Simulator
from shail.statistics import Ratio
from shail.stepping import Policies
from shail_protocol.episodes import Rollouts, Seeds
from shail_protocol.errors import ShailError, listing

Player = Policy | str
"""A policy, or an expert's name."""

REPLAYS = 8
_EPISODES_AT_ONCE = 2**16


@dataclass
class Judge:
    """Measures every player in the same way, on the same episodes.

    Where a budget runs out, a result covers the batches of episodes that were finished.
    """

    simulator: Simulator
    settings: Settings
    shaping: Reward | None
    seed: int
    test_pairs: Demonstrations | None = None

    def __post_init__(self) -> None:
        score = self.settings.score
        self.score = Reward(score, self.simulator.environment, "score") if score else None

    def draw_test_pairs(self, episodes: int, budget: Budget) -> None:
        """Have the expert, if there is one, show pairs to measure test accuracy on."""
        if self.settings.expert and episodes and not self.test_pairs:
            with suppress(BudgetSpent):
                count = min(10 * episodes, 10_000)
                self.test_pairs = self.simulator.demonstrate(
                    count, self.settings.expert, self.seed, test=True, tick=budget.spend
                )

    def measure(
        self,
        player: Player,
        demonstrations: Demonstrations,
        episodes: int,
        budget: Budget,
        sample: bool = False,
    ) -> Result:
        result = Result(_accuracy(player, demonstrations), _accuracy(player, self.test_pairs))
        rewards = [reward for reward in (self.shaping, self.score) if reward]
        signals = self.simulator.environment.signal_names
        columns = [*signals, *(name for reward in rewards for name in reward.columns)]
        totals = all(reward.is_affine for reward in rewards)
        shaping, score, sums = Ratio(), Ratio(), np.zeros(len(signals))

        for chunk in self._chunks(player, episodes, columns, totals, budget, sample):
            ones = np.ones(len(chunk))
            if self.shaping:
                shaping.add(self.shaping.of_episodes(chunk), ones)
            if self.score:
                per = chunk.lengths * ones if self.settings.score_per_step else ones
                score.add(self.score.of_episodes(chunk), per)
            rows = slice(None) if totals else chunk.rows_before + 1
            sums += [chunk.columns[name][rows].sum(dtype=np.float64) for name in signals]
            result.episodes += len(chunk)
            result.simulator_steps += chunk.steps

        if result.episodes:
            result.shaping_value, result.shaping_ci = shaping.value, shaping.interval
            result.score, result.score_ci = score.value, score.interval
            result.episode_length = result.simulator_steps / result.episodes
            result.signals = dict(zip(signals, (sums / result.episodes).tolist(), strict=True))
        return result

    def replay(self, player: Player, episodes: int, budget: Budget) -> Replay | None:
        """The first few of the episodes that `measure` plays, in full."""
        environment = self.simulator.environment
        columns = ["features", *environment.signal_names, *environment.extras]
        count = min(-(-episodes // 20), 1 if "frame" in columns else REPLAYS)
        if not (chunks := list(self._chunks(player, count, columns, False, budget, False))):
            return None
        rollouts = Rollouts.join(chunks)
        steps, rewards = Steps.of(environment, rollouts), {}
        for name, reward in ("shaping", self.shaping), ("score", self.score):
            if reward:
                rewards[name] = reward.of_steps(steps, rollouts.episode_of_step)
        return Replay(rollouts, rewards)

    def _chunks(
        self,
        player: Player,
        count: int,
        columns: Sequence[str],
        totals: bool,
        budget: Budget,
        sample: bool,
    ) -> Iterator[Rollouts]:
        series, done = Series(self.seed, "evaluation"), 0
        with suppress(BudgetSpent):
            while done < count:
                size = _EPISODES_AT_ONCE if budget.deadline == inf else max(done, 1)
                seeds = series.take(min(count - done, size, _EPISODES_AT_ONCE))
                expert, policies = _cast(player, seeds, sample)
                episodes = self.simulator.episodes(seeds, columns, test=True, expert=expert)
                yield from self.simulator.roll_out(episodes, policies, totals, budget.spend)
                done += len(seeds)


def _cast(player: Player, seeds: Seeds, sample: bool) -> tuple[str, Policies | None]:
    if isinstance(player, str):
        return player, None
    everyone = np.zeros(len(seeds), np.int64)
    return "", Policies(player.weights[None], everyone, sample, player.feature_map)


def _accuracy(player: Player, pairs: Demonstrations | None) -> float | None:
    if pairs is None:
        return None
    if isinstance(player, str):
        return 1.0 if pairs.expert == player else None
    return float((player.predict(pairs.features) == pairs.actions).mean())


def evaluate(
    sim: Simulator,
    run: Run,
    episodes: int | None = None,
    *,
    sample: bool = False,
    seed: int | None = None,
    budget: Budget | None = None,
) -> Result:
    """Measure a run's policy. By default this repeats the run's own evaluation."""
    settings, environment = run.settings, sim.environment
    require_range("episodes", episodes, 1, MOST_EPISODES)
    for what, trained, found in (
        ("features", settings.environment.feature_names, environment.feature_names),
        ("actions", settings.environment.actions, environment.actions),
    ):
        if trained != found:
            raise ShailError(
                f"The policy has the {what} {listing(trained)}, but {environment.name} now has "
                f"{listing(found)}. Use the simulator and the options that it was trained with."
            )
    usual = settings.eval_episodes or default_episodes(environment)
    shaping = Reward(settings.shaping, environment, "shaping") if settings.shaping else None
    judge = Judge(sim, settings, shaping, settings.seed if seed is None else seed)
    judge.draw_test_pairs(usual, Budget())
    return judge.measure(
        run.policy, run.demonstrations, episodes or usual, budget or Budget(), sample
    )

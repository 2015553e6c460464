"""How a policy, or an expert, does on episodes that training never saw."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import msgspec
import numpy as np
from scipy.special import softmax

from shail.common.arguments import require_kind, whole_number
from shail.common.seeds import Series
from shail.common.statistics import Ratio
from shail.data.demonstrations import Demonstrations
from shail.policies.encoding import Encoding
from shail.policies.policy import Policy
from shail.rewards.reward import Reward, Steps
from shail.runs.replays import Replay
from shail.runs.run import Result, Run
from shail.settings import MOST_EPISODES, Settings, default_episodes
from shail.simulation.actors import Actor, Expert, ExpertFunction, Policies
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.simulator import Simulator
from shail_protocol.environment import Environment
from shail_protocol.episodes import Rollouts
from shail_protocol.errors import ShailError, listing

type Player = Policy | Expert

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
    training_pairs: Demonstrations
    test_pairs: Demonstrations | None = None

    def __post_init__(self) -> None:
        score = self.settings.score
        self.score = Reward(score, self.simulator.environment, "score") if score else None

    def draw_test_pairs(self, expert: str | ExpertFunction, episodes: int, budget: Budget) -> None:
        """Have the expert show pairs to measure test accuracy on, unless there are some."""
        if episodes and not self.test_pairs:
            with suppress(BudgetSpent):
                self.test_pairs = self.simulator.demonstrate(
                    min(10 * episodes, 10_000), expert, self.seed, test=True, tick=budget.spend
                )

    def accuracies(self, player: Player) -> Result:
        """The part of a result that needs no simulator."""
        training, test = self.training_pairs, self.test_pairs
        if not isinstance(player, Policy):
            return Result(1.0 if training.expert else None, 1.0 if test and test.expert else None)
        accuracy, recall = _match(player, training)
        if not test:
            return Result(accuracy, recall=recall)
        test_accuracy, recall = _match(player, test)
        return Result(accuracy, test_accuracy, recall=recall)

    def measure(self, player: Player, episodes: int, budget: Budget) -> Result:
        result = self.accuracies(player)
        rewards = [reward for reward in (self.shaping, self.score) if reward]
        signals = self.simulator.environment.signal_names
        columns = [*signals, *(name for reward in rewards for name in reward.columns)]
        totals = all(reward.is_affine for reward in rewards)
        shaping, score, sums = Ratio(), Ratio(), np.zeros(len(signals))

        for chunk in self._chunks(player, episodes, columns, totals, budget):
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
        columns = [*environment.observed, *environment.signal_names, *environment.extras]
        count = min(-(-episodes // 20), 1 if "frame" in columns else REPLAYS)
        if not (chunks := list(self._chunks(player, count, columns, False, budget))):
            return None
        rollouts = Rollouts.join(chunks)
        steps = Steps.of(environment, rollouts)
        rewards = {"shaping": self.shaping, "score": self.score}
        return Replay(rollouts, {name: r.of_steps(steps) for name, r in rewards.items() if r})

    def _chunks(
        self, player: Player, count: int, columns: Sequence[str], totals: bool, budget: Budget
    ) -> Iterator[Rollouts]:
        series, done = Series(self.seed, "evaluation"), 0
        with suppress(BudgetSpent):
            while done < count:
                size = _EPISODES_AT_ONCE if budget.deadline == inf else max(done, 1)
                seeds = series.take(min(count - done, size, _EPISODES_AT_ONCE))
                episodes = self.simulator.episodes(seeds, columns, test=True)
                actor = _actor(player, len(seeds))
                yield from self.simulator.roll_out(episodes, actor, totals, budget.spend)
                done += len(seeds)


def _actor(player: Player, episodes: int) -> Actor:
    if not isinstance(player, Policy):
        return player
    everyone = np.zeros(episodes, np.int64)
    return Policies(player.encoding, player.weights[None], everyone, player.sample, player.repeat)


def _match(policy: Policy, pairs: Demonstrations) -> tuple[float, dict[str, float]]:
    """The accuracy; and for each action shown, how often the policy takes it where it was shown."""
    logits, shown = policy.logits(pairs.features, pairs.legal), pairs.actions - policy.first_action
    right = logits.argmax(axis=1) == shown
    hits = softmax(logits, axis=1)[np.arange(len(pairs)), shown] if policy.sample else right
    counts, totals = np.bincount(shown), np.bincount(shown, hits)
    recall = {policy.actions[a]: float(totals[a] / counts[a]) for a in np.flatnonzero(counts)}
    return float(right.mean()), recall


def evaluate(
    sim: Simulator,
    run: Run,
    episodes: int | None = None,
    *,
    sample: bool | None = None,
    seed: int | None = None,
    test_demos: Demonstrations | None = None,
    budget: Budget | None = None,
) -> Result:
    """Measure a run's policy. By default this repeats the run's own evaluation."""
    require_kind("sim", sim, Simulator)
    require_kind("run", run, Run)
    settings, environment, policy = run.settings, sim.environment, run.policy
    if episodes is not None:
        episodes = whole_number("episodes", episodes, 1, MOST_EPISODES)
    require_same_task(policy, environment)
    if test_demos is not None:
        require_kind("test_demos", test_demos, Demonstrations)
        test_demos.require_fit(environment)
    if sample is not None:
        policy = msgspec.structs.replace(policy, sample=sample)
    usual = settings.eval_episodes or default_episodes(environment)
    shaping = Reward(settings.shaping, environment, "shaping") if settings.shaping else None
    seed = settings.seed if seed is None else seed
    training = settings.retime(run.demonstrations)
    judge = Judge(
        sim, settings, shaping, seed, training, test_demos and settings.retime(test_demos)
    )
    if settings.expert and not settings.had_test_demos:
        judge.draw_test_pairs(settings.expert, usual, Budget())
    return judge.measure(policy, episodes or usual, budget or Budget())


def require_same_task(policy: Policy, environment: Environment) -> None:
    for what, trained, found in (
        ("features", policy.encoding.names, Encoding(environment.features).names),
        ("actions", policy.actions, environment.actions),
    ):
        if trained != found:
            raise ShailError(
                f"The policy has the {what} {listing(trained)}, but {environment.name} has "
                f"{listing(found)}. Use the simulator and the options that it was trained with."
            )

"""What a solver is given: maximise V(θ) subject to L(θ) ≥ floor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shail.common.seeds import Series, generator
from shail.fitting.basis import Basis
from shail.fitting.cloning import Fits
from shail.fitting.likelihood import Pairs
from shail.policies.policy import Policy
from shail.rewards.reward import Reward, Steps
from shail.simulation.actors import Policies
from shail.simulation.budget import Budget
from shail.simulation.simulator import Simulator
from shail_protocol.episodes import Floats, Integers, Rollouts, Seeds

FEW_STEPS, FEW_EPISODES = 25_000, 50


class Experience(NamedTuple):
    """The decisions of some episodes, one episode after another, and what each one earned."""

    pairs: Pairs
    rewards: Floats
    lengths: Integers

    @property
    def returns(self) -> Floats:
        return np.add.reduceat(self.rewards, np.cumsum(self.lengths) - self.lengths)

    def halves(self) -> tuple[Experience, Experience]:
        """The earlier episodes, and the later."""
        first, second = np.array_split(self.lengths, 2)
        cut = first.sum()
        return (
            Experience(self.pairs[:cut], self.rewards[:cut], first),
            Experience(self.pairs[cut:], self.rewards[cut:], second),
        )

    @classmethod
    def join(cls, parts: Iterable[Experience]) -> Experience:
        pairs, rewards, lengths = zip(*parts, strict=True)
        return cls(Pairs.join(pairs), np.concatenate(rewards), np.concatenate(lengths))


class Found(NamedTuple):
    """What a solver yields: its best weights so far, and their V if it has an estimate."""

    weights: Floats
    value: float | None = None


@dataclass
class Problem:
    """Weights are arrays (actions, inputs). Every step simulated here is counted.

    When a limit is reached, a rollout raises an exception that ends the solver, and what it
    last yielded is the result.
    """

    pairs: Pairs
    """The demonstrations, with L as `pairs.log_likelihood(weights)`."""
    fits: Fits
    start: Floats
    """Where to begin: the weights of `il`, or of the run to continue. They may be infeasible."""
    simulator: Simulator
    basis: Basis
    shaping: Reward
    seed: int
    sample: bool = False
    """Whether the policy will draw its actions. V is that of the policy as it will act."""
    repeat: int = 1
    budget: Budget = field(default_factory=Budget)
    rng: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.rng, self._series = generator(self.seed, "solver"), Series(self.seed, "training")

    @property
    def floor(self) -> float:
        return self.fits.floor

    @property
    def decisions(self) -> float:
        """The most that a policy makes in one episode."""
        return self.simulator.environment.horizon / self.repeat

    @property
    def is_hurried(self) -> bool:
        """Whether the limit on steps is so low that a quick gain beats a sturdy one."""
        horizon = self.simulator.environment.horizon
        return self.budget.max_steps < max(FEW_STEPS, FEW_EPISODES * horizon)

    def feasible(self, weights: Floats) -> bool:
        return bool(self.pairs.log_likelihood(weights) >= self.floor)

    def policy(self, weights: Floats) -> Policy:
        env, feature_map = self.simulator.environment, self.basis.encoding.feature_map
        names = env.features, env.actions, env.first_action
        return Policy(*names, feature_map, self.basis.fold(weights), self.sample, self.repeat)

    def fresh_seeds(self, count: int) -> Seeds:
        return self._series.take(count)

    def returns(self, weights: Floats, seeds: Seeds, sample: bool | None = None) -> Floats:
        """The total shaping reward of each policy in a stack, on each seed: (policies, seeds)."""
        sample, shaping = self.sample if sample is None else sample, self.shaping
        chunks = self._roll_out(weights, seeds, sample, shaping.columns, shaping.is_affine)
        totals = np.concatenate([shaping.of_episodes(chunk) for chunk in chunks])
        return totals.reshape(len(weights), len(seeds))

    def experience(self, weights: Floats, seeds: Seeds) -> Experience:
        """Episodes in which one policy draws its actions."""
        environment = self.simulator.environment
        columns = *environment.observed, *self.shaping.columns
        rollouts = Rollouts.join(list(self._roll_out(weights[None], seeds, True, columns, False)))
        steps = Steps.of(environment, rollouts)
        decisions = np.flatnonzero(steps.times % self.repeat == 0)
        seen = {name: steps.before[name][decisions] for name in environment.observed}
        actions = steps.actions[decisions].astype(np.int64)
        return Experience(
            Pairs(self.basis(seen["features"]), actions, seen.get("legal")),
            np.add.reduceat(self.shaping.of_steps(steps), decisions),
            -(-rollouts.lengths // self.repeat),
        )

    def _roll_out(
        self, weights: Floats, seeds: Seeds, sample: bool, columns: tuple[str, ...], totals: bool
    ) -> Iterator[Rollouts]:
        episodes = self.simulator.episodes(np.tile(seeds, len(weights)), columns)
        players = np.repeat(np.arange(len(weights)), len(seeds))
        actor = Policies(
            self.basis.encoding, self.basis.fold(weights), players, sample, self.repeat
        )
        done = 0
        while done < len(episodes):
            count = self.budget.affordable(len(episodes) - done, episodes.horizon)
            part, done = slice(done, done + count), done + count
            yield from self.simulator.roll_out(
                episodes[part], actor[part], totals, self.budget.spend
            )

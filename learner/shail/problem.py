"""What a solver is given: maximise V(θ) subject to L(θ) ≥ floor."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shail.basis import Basis
from shail.budget import Budget
from shail.cloning import Fits
from shail.likelihood import Pairs
from shail.rewards import Reward, Steps
from shail.seeds import Series, generator
from shail.simulator import Simulator
from shail.stepping import Policies
from shail_protocol.episodes import Floats, Integers, Rollouts, Seeds


class Experience(NamedTuple):
    """The steps of some episodes, one episode after another."""

    pairs: Pairs
    rewards: Floats
    lengths: Integers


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
    simulator: Simulator
    basis: Basis
    shaping: Reward
    budget: Budget
    seed: int
    rng: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.rng, self._series = generator(self.seed, "solver"), Series(self.seed, "training")

    @property
    def floor(self) -> float:
        return self.fits.floor

    def feasible(self, weights: Floats) -> bool:
        return bool(self.pairs.log_likelihood(weights) >= self.floor)

    def fresh_seeds(self, count: int) -> Seeds:
        return self._series.take(count)

    def returns(self, weights: Floats, seeds: Seeds, sample: bool = False) -> Floats:
        """The total shaping reward of each policy in a stack, on each seed: (policies, seeds)."""
        chunks = self._roll_out(
            weights, seeds, sample, self.shaping.columns, self.shaping.is_affine
        )
        totals = np.concatenate([self.shaping.of_episodes(chunk) for chunk in chunks])
        return totals.reshape(len(weights), len(seeds))

    def experience(self, weights: Floats, seeds: Seeds, sample: bool = True) -> Experience:
        """Every step of one policy's episodes."""
        columns = "features", *self.shaping.columns
        rollouts = Rollouts.join(list(self._roll_out(weights[None], seeds, sample, columns, False)))
        steps = Steps.of(self.simulator.environment, rollouts)
        inputs = self.basis(rollouts.columns["features"][rollouts.rows_before])
        rewards = self.shaping.of_steps(steps, rollouts.episode_of_step)
        return Experience(Pairs(inputs, steps.actions.astype(np.int64)), rewards, rollouts.lengths)

    def _roll_out(
        self, weights: Floats, seeds: Seeds, sample: bool, columns: tuple[str, ...], totals: bool
    ) -> Iterator[Rollouts]:
        episodes = self.simulator.episodes(np.tile(seeds, len(weights)), columns)
        players = np.repeat(np.arange(len(weights)), len(seeds))
        policies = Policies(self.basis.fold(weights), players, sample, self.basis.feature_map)
        done = 0
        while done < len(episodes):
            count = self.budget.affordable(len(episodes) - done, episodes.horizon)
            part, done = slice(done, done + count), done + count
            yield from self.simulator.roll_out(
                episodes[part], policies[part], totals, self.budget.spend
            )

"""What a solver is given: maximise V(θ) subject to L(θ) ≥ floor."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from shail.common.seeds import Series, generator
from shail.data.candidates import Lists
from shail.data.demonstrations import Demonstrations
from shail.fitting.baseline import Baseline, Candidate
from shail.fitting.basis import Basis, require_tame
from shail.fitting.cloning import Fits
from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.policies.distributions import Distribution
from shail.policies.models import NetworkModel
from shail.policies.policy import Policy
from shail.rewards.reward import Reward, Steps
from shail.simulation.actors import Policies
from shail.simulation.budget import Budget, BudgetSpent
from shail.simulation.horizon import Horizon
from shail.simulation.replay import Episode, Replay, Transitions
from shail.simulation.simulator import Simulator
from shail_protocol.episodes import TERMINATED, Actions, Floats, Integers, Rollouts, Seeds


class Experience(NamedTuple):
    """The decisions of some episodes, one episode after another, and what each one earned."""

    pairs: Pairs
    rewards: Floats
    lengths: Integers

    @property
    def returns(self) -> Floats:
        return np.add.reduceat(self.rewards, np.cumsum(self.lengths) - self.lengths)


class Found(NamedTuple):
    """What a solver yields: its best weights so far, and their V if it has an estimate."""

    weights: Candidate
    value: float | None = None


@dataclass
class Problem:
    """Weights are arrays (outputs, inputs). Every step simulated here is counted.

    When a limit is reached, a rollout raises an exception that ends the solver, and what it
    last yielded is the result.
    """

    demonstrations: Demonstrations
    baseline: Baseline
    start: Floats
    """Where to begin: linear cloning, or the run to continue. It may be infeasible."""
    simulator: Simulator
    shaping: Reward
    seed: int
    acting: Policy
    """Cloning's policy. Every other acts as it does, and V is that of a policy as it will act."""
    start_network: NetworkModel | None = None
    """Where to begin instead, if that is a network."""
    demonstrated_steps: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    """The pairs whose action led to the state of the next pair."""
    updates_per_step: float | None = None
    budget: Budget = field(default_factory=Budget)
    rng: np.random.Generator = field(init=False)
    replay: Replay = field(default_factory=Replay, init=False)
    charges_early_endings: bool = field(default=False, init=False)
    """Whether the solver charges a failed episode for the steps that it forfeits."""

    def __post_init__(self) -> None:
        self.rng, self._series = generator(self.seed, "solver"), Series(self.seed, "training")
        self._horizon = Horizon(self.simulator)

    @property
    def pairs(self) -> Pairs:
        """The demonstrations, with L as `pairs.log_likelihood(weights)`."""
        return self.baseline.linear.pairs

    @property
    def fits(self) -> Fits:
        return self.baseline.linear.fits

    @property
    def basis(self) -> Basis:
        return self.baseline.linear.basis

    @property
    def distribution(self) -> Distribution:
        return self.fits.distribution

    @property
    def floor(self) -> float:
        return self.fits.floor

    @property
    def horizon(self) -> int:
        """The most steps that an episode of training takes."""
        return self._horizon.steps

    @property
    def recorded(self) -> Rollouts | None:
        """The latest episodes as they were reported, for a later training to `recall`."""
        return Rollouts.join(list(self.replay.rollouts)) if self.replay.rollouts else None

    def recall(self, rollouts: Rollouts) -> None:
        """Add episodes to the replay. Their rewards are worked out afresh."""
        self.replay.add(self._episodes(rollouts), rollouts)

    @property
    def is_masked(self) -> bool:
        """Whether the replay has `legal`, from the simulator or from the rules."""
        rules, space = self.acting.rules.masks, self.acting.action_space
        return self.simulator.environment.legal or any(r.part in space.choices for r in rules)

    @property
    def computes_rewards(self) -> bool:
        """Whether `computed_rewards` works, so that shaping rewards need not be learnt."""
        is_direct = self.acting.repeat == 1 and not self.acting.encoding.categorical
        return is_direct and self.shaping.needs_only_states

    def computed_rewards(
        self, before: Floats, actions: Actions, after: Floats, ended: bool
    ) -> Floats:
        """Of steps that were never simulated. They may not be finite."""
        environment, nothing = self.simulator.environment, np.zeros(len(after), np.int64)
        states, endings = ({"features": before}, {"features": after}), np.full(len(after), ended)
        steps = Steps(environment, *states, actions, nothing, nothing, endings)
        return self.shaping.of_imagined_steps(steps)

    def feasible(self, weights: Candidate) -> bool:
        return self.baseline.log_likelihood(weights) >= self.baseline.floor(weights)

    def policy(self, weights: Candidate) -> Policy:
        return replace(self.acting, model=self.baseline.model(weights))

    def fresh_seeds(self, count: int) -> Seeds:
        return self._series.take(count)

    def returns(self, weights: Floats, seeds: Seeds, sample: bool | None = None) -> Floats:
        """The total shaping reward of each policy in a stack, on each seed: (policies, seeds)."""
        shaping, actor = self.shaping, self._actor(weights, len(seeds), sample)
        seeds = np.tile(seeds, len(weights))
        chunks = self._roll_out(actor, seeds, shaping.columns, shaping.is_affine)
        totals = np.concatenate([shaping.of_episodes(chunk) for chunk in chunks])
        return totals.reshape(len(weights), -1)

    def experience(self, weights: Floats, seeds: Seeds) -> Experience:
        """Episodes in which one policy draws its actions."""
        return self.experience_of(Transitions.of(self.play(weights, seeds, sample=True)))

    def experience_of(self, steps: Transitions) -> Experience:
        pairs = self.pairs_of(steps)
        pairs = replace(pairs, inputs=self.basis(pairs.inputs))
        return Experience(pairs, steps.rewards, steps.lengths)

    def pairs_of(self, steps: Transitions) -> Pairs:
        """With inputs in the simulator's units."""
        if self.acting.candidates and steps.legal is not None:
            return ListPairs.of(Lists(steps.inputs, steps.legal)[steps.before], steps.actions)
        legal = None if steps.legal is None else steps.legal[steps.before]
        return Pairs(self.distribution, steps.inputs[steps.before], steps.actions, legal)

    def play(
        self,
        weights: Candidate | Policy,
        seeds: Seeds,
        sample: bool | None = None,
        spread: float | Floats | None = None,
        limit: int | None = None,
    ) -> list[Episode]:
        """An episode for each seed, and for each policy in turn if `weights` is a stack.

        All join the replay. `spread` is that of drawn numbers, in standard units. `limit` cuts
        the episodes short.
        """
        actor = self._actor(weights, len(seeds), sample)
        if spread is not None:
            actor.policy = replace(actor.policy, spreads=spread * self.distribution.scale)
        seeds = seeds if actor.weights is None else np.tile(seeds, len(actor.weights))
        environment, episodes = self.simulator.environment, []
        signals = (signal.name for signal in environment.signals if not signal.score_only)
        for chunk in self._roll_out(actor, seeds, (*environment.observed, *signals), False, limit):
            self.replay.add(found := self._episodes(chunk), chunk)
            episodes += found
        return episodes

    def _actor(
        self, weights: Candidate | Policy, episodes_each: int, sample: bool | None
    ) -> Policies:
        if isinstance(weights, Policy):
            return Policies(weights)
        acting = self.acting if sample is None else replace(self.acting, sample=sample)
        if isinstance(weights, NetworkModel) or weights.ndim == 2:
            return Policies(replace(acting, model=self.baseline.model(weights)))
        policy = replace(acting, model=self.baseline.model(weights[0]))
        players = np.repeat(np.arange(len(weights)), episodes_each)
        return Policies(policy, self.baseline.model(weights).weights, players)

    def _roll_out(
        self,
        actor: Policies,
        seeds: Seeds,
        columns: tuple[str, ...],
        totals: bool,
        limit: int | None = None,
    ) -> Iterator[Rollouts]:
        done = 0
        while done < len(seeds):
            horizon = min(limit or self.horizon, self.horizon)
            # A first episode of unknown length goes alone, so that being stuck costs little.
            is_probe = not (limit or self._horizon.is_known)
            count, steps = self.budget.affordable(1 if is_probe else len(seeds) - done, horizon)
            part = slice(done, done + count)
            episodes = replace(self.simulator.episodes(seeds[part], columns), horizon=steps)
            for chunk in self.simulator.roll_out(episodes, actor[part], totals, self.budget.spend):
                all_ended = self._horizon.note(chunk, steps)
                if steps < horizon and not all_ended:
                    raise BudgetSpent("max_steps")
                if is_probe and not all_ended and self._horizon.extend(chunk):
                    continue
                done += len(chunk)
                yield chunk

    def _episodes(self, rollouts: Rollouts) -> list[Episode]:
        acting, environment = self.acting, self.simulator.environment
        assert rollouts.actions is not None
        rewards = self.shaping.of_steps(Steps.of(environment, rollouts))
        features = rollouts.columns["features"]
        candidates = rollouts.columns["candidates"] if acting.candidates else None
        legal = acting.rules.narrowed(features, rollouts.columns.get("legal"), candidates)
        require_tame(features, features)
        episodes = []
        for index, (first, steps) in enumerate(
            zip(rollouts.first_steps.tolist(), rollouts.lengths.tolist(), strict=True)
        ):
            times = np.arange(0, steps, acting.repeat)
            rows, actions = first + index + np.append(times, steps), rollouts.actions[first + times]
            inputs = acting.inputs(features[rows].astype(np.float64), actions, rows == rows[0])
            episode = Episode(
                inputs
                if candidates is None
                else acting.rows(inputs, legal[rows], candidates[rows]),
                None if legal is None else legal[rows],
                actions.astype(np.int64) if actions.ndim == 1 else actions,
                np.add.reduceat(rewards[first : first + steps], times),
                bool(rollouts.endings[index] == TERMINATED),
                steps,
            )
            episodes.append(episode)
        return episodes

"""What the solver knows of the task, from random play and from all that it has played since."""

from functools import cached_property
from typing import Any

import numpy as np

from shail.fitting.baseline import Candidate
from shail.fitting.whitening import Whitening
from shail.policies.distributions import LEAST_SCALE
from shail.problem import Problem
from shail.simulation.replay import Episode, Transitions
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.dynamics import MOST_DECISIONS, Dynamics
from shail.solvers.default.endings import EarlyEndings
from shail.solvers.default.familiarity import Familiarity
from shail.solvers.default.tuning import Tuning
from shail_protocol.episodes import Actions, Floats, Seeds

RANDOM_SPREAD = 2.0
"""The least of the numbers in random play, in standard units."""

SPAN_SHARE = 0.04
"""A feature's scale is at least this share of its declared range."""

RIDGE = 0.1
"""Of the whitening. A light one stretches the directions that play has hardly seen."""

RUIN = 0.1
"""The share of the lowest return that counts in the span."""

_MOST_NUMBERS = 2 * 10**6


class Survey:
    """The searches play through this, so that it sees every episode."""

    def __init__(self, problem: Problem, admissible: Admissible, tuning: Tuning) -> None:
        self.problem, self.admissible, self.tuning = problem, admissible, tuning
        self.lowest, self.highest = np.inf, -np.inf
        """Of the returns."""
        self.worst_step, self.best_step = np.inf, -np.inf
        self.episode_length = 1.0
        """In the latest play."""
        self.curve: list[tuple[int, float]] = []
        """The value of every whole episode, after the steps by then."""
        self.first_episodes: dict[int, Episode] = {}
        """Those of the policy that training started from, by their seeds."""
        self._dynamics: Dynamics | None = None
        self._refit_at = 0.0
        random_play: dict[int, Episode] = {}
        spreads = np.maximum(RANDOM_SPREAD, 2 * self.noise)
        wanted = tuning.survey_share * problem.budget.max_steps
        last_step = problem.budget.steps + int(np.clip(wanted, *tuning.survey_steps))
        while (left := last_step - problem.budget.steps) > 0:
            seeds = problem.fresh_seeds(1)
            played = problem.play(0 * problem.start, seeds, True, spreads, left)
            random_play[int(seeds[0])] = played[0]
        self.endings = EarlyEndings(problem, random_play)
        episodes = list(random_play.values())
        self._note(episodes, whole=episodes[:-1])
        if problem.computes_rewards:  # The teacher may have earned what play has yet to find.
            shown, rows = problem.demonstrations.features, problem.demonstrated_steps
            actions = problem.baseline.examples.actions[rows]
            self._note_steps(problem.computed_rewards(shown[rows], actions, shown[rows + 1], False))

    @property
    def decisions(self) -> float:
        """The most in one episode."""
        return self.problem.horizon / self.problem.acting.repeat

    @property
    def has_limit(self) -> bool:
        """Whether the user has said that steps are dear. Otherwise time counts as well."""
        return self.problem.budget.max_steps < np.inf

    @property
    def steps_are_free(self) -> bool:
        return self.problem.simulator.environment.cheap_steps and not self.has_limit

    @property
    def turn_steps(self) -> float:
        """The most that a direct search asks for before its next proposal."""
        tuning, limit = self.tuning, self.problem.budget.max_steps
        return tuning.batches_a_proposal * min(tuning.batch_steps, tuning.batch_share * limit)

    @property
    def ceiling(self) -> float:
        """What an episode would earn if every step were the best one seen."""
        return max(self.highest, self.best_step * self.decisions)

    @property
    def span(self) -> float:
        """From cloning's return to the highest, with 0 among them: the scale of what is at stake.

        Worse returns count for little, or one ruinous policy would make every gain look small.
        """
        values = list(map(self.endings.value, self.first_episodes.values())) or [self.lowest]
        return max(self.highest, 0) - min(float(np.mean(values)), RUIN * self.lowest, 0)

    @property
    def is_flat(self) -> bool:
        """Whether nothing so far tells one policy from another."""
        return self.best_step == self.worst_step and self.highest <= self.lowest

    @property
    def is_improving(self) -> bool:
        """Whether play as a whole went clearly better in the last third of training than before it.

        That has many more episodes to go by than any contest.
        """
        steps, values = np.array(self.curve).T
        thirds = 3 * steps / (steps[-1] + 1) // 1
        earlier, later = values[thirds == 1], values[thirds == 2]
        if min(len(earlier), len(later)) < 2:
            return False
        error = np.hypot(*(some.std(ddof=1) / np.sqrt(len(some)) for some in (earlier, later)))
        least = max(self.tuning.final_z * error, self.tuning.headway * self.span)
        return bool(later.mean() - earlier.mean() > least)

    @cached_property
    def noise(self) -> Floats:
        """The spread of each number that explores, in standard units.

        A teacher seen only in calm moments uses little of a range that the task may need.
        """
        numbers = self.problem.distribution.numbers
        ranges = numbers.high - numbers.low
        ranges = np.where(ranges < 1.01 / LEAST_SCALE[0], ranges, 0)
        return np.maximum(self.tuning.noise, self.tuning.range_noise * ranges)

    def value(self, episode: Episode) -> float:
        """Its return, less what it is charged for failing and for efforts beyond the teacher's."""
        return float(self.endings.value(episode) - self.price_of(self.effort(episode)))

    def effort(self, episode: Episode) -> float:
        return float(self.efforts(episode.inputs[:-1], episode.actions).mean())

    def efforts(self, inputs: Floats, actions: Actions) -> Floats:
        """The teacher's is 1, and so is any in a state unlike all that were shown."""
        efforts = self.problem.distribution.efforts(actions)
        return np.where(self._familiar(inputs), efforts, 1) if efforts.any() else efforts

    @cached_property
    def _familiar(self) -> Familiarity:
        return Familiarity.of(self.problem.baseline.examples.inputs)

    def price_of(self, efforts: Any) -> Any:
        """It is small, and so decides only where the shaping reward is all but silent."""
        return self.tuning.effort_price * self.span * np.log(np.maximum(efforts, 1))

    def play(self, weights: Candidate, seeds: Seeds, **how: Any) -> list[Episode]:
        episodes = self.problem.play(weights, seeds, **how)
        limit = how.get("limit") or np.inf
        self._note(episodes, whole=[episode for episode in episodes if episode.steps < limit])
        return episodes

    def returns(self, weights: Floats, seeds: Seeds) -> Floats:
        """The mean of each policy in a stack."""
        values = [self.value(episode) for episode in self.play(weights, seeds)]
        return np.asarray(np.reshape(values, (len(weights), -1)).mean(axis=1))

    def explore(self, weights: Candidate, steps: float, limit: int | None = None) -> list[Episode]:
        """About so many steps of drawn actions. `limit` cuts each episode short."""
        problem, episodes = self.problem, list[Episode]()
        last_step = problem.budget.steps + steps
        while not episodes or problem.budget.steps + self.episode_length / 2 < last_step:
            left = last_step - problem.budget.steps
            # Only those just played show how long these episodes take.
            count = int(np.clip(left / self.episode_length, 1, 2 + 4 * len(episodes)))
            cut = limit if limit and limit < problem.horizon else None
            how = {"sample": True, "spread": self.noise, "limit": cut}
            episodes += self.play(weights, problem.fresh_seeds(count), **how)
            self.episode_length = float(np.mean([episode.steps for episode in episodes]))
        return episodes

    @property
    def trust(self) -> float:
        """In the model of the simulator, from 0 to 1."""
        has_steps = sum(len(e.rewards) - e.terminated for e in self.problem.replay.latest(100)) > 20
        is_wanted = self.tuning.uses_model and self.problem.updates_per_step != 0
        is_wanted &= not self.steps_are_free or "linear" not in self.problem.baseline.kinds
        has_model = is_wanted and Dynamics.suits(self.problem) and has_steps
        return self.dynamics().trust if has_model else 0.0

    @property
    def can_imagine_episodes(self) -> bool:
        least = self.tuning.least_episode_trust
        if self.steps_are_free:
            return False
        return self.trust >= least and self.dynamics().episode_trust >= least

    def dynamics(self) -> Dynamics:
        """It is fitted again once the replay has grown, and the less it is trusted, the later."""
        replay = self.problem.replay
        if self._dynamics is None or replay.added > self._refit_at:
            steps = Transitions.of(replay.latest(MOST_DECISIONS))
            self._dynamics = Dynamics(self.problem, steps)
            is_useless = self._dynamics.trust < self.tuning.least_trust
            self._refit_at = replay.added * (2 if is_useless else 1.2)
        return self._dynamics

    def states(self, width: int) -> Floats:
        """The inputs of the latest decisions: as many as fit, if each makes `width` numbers."""
        most = max(_MOST_NUMBERS // width, 100)
        return Transitions.of(self.problem.replay.latest(most)).inputs[-most:]

    def whitening(self) -> Whitening:
        """A few demonstrations say little about the scale of a feature, so it comes from play."""
        basis = self.problem.basis
        hints = SPAN_SHARE * self.spans * basis.mixing.diagonal()[:-1] if basis.is_plain else 0.0
        return Whitening(basis(self.states(basis.mixing.shape[0])), RIDGE, hints)

    @cached_property
    def spans(self) -> Floats:
        """How far each input can range, where the simulator declares that. Elsewhere 0."""
        acting = self.problem.acting
        spans = [0 if f.high is None or f.low is None else f.high - f.low for f in acting.features]
        return acting.memory.first(np.array(spans, np.float64)[acting.encoding.sources])

    def _note(self, episodes: list[Episode], whole: list[Episode]) -> None:
        self.endings.update()
        self._note_steps(np.concatenate([episode.rewards for episode in episodes]))
        if values := list(map(self.endings.value, whole)):
            self.lowest, self.highest = min(self.lowest, *values), max(self.highest, *values)
            self.curve += [(self.problem.budget.steps, value) for value in values]
            self.episode_length = float(np.mean([episode.steps for episode in whole]))

    def _note_steps(self, rewards: Floats) -> None:
        self.worst_step = rewards.min(initial=self.worst_step, where=np.isfinite(rewards))
        self.best_step = rewards.max(initial=self.best_step, where=np.isfinite(rewards))

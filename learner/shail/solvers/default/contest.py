"""Keep the best policy so far, and give it up only for a gain that the simulator confirms."""

from enum import Enum

import numpy as np

from shail.fitting.baseline import Candidate
from shail.policies.models import NetworkModel
from shail.problem import Found
from shail.simulation.budget import BudgetSpent
from shail.simulation.replay import Episode
from shail.solvers.default.imagination import Imagination
from shail.solvers.default.survey import Survey
from shail_protocol.episodes import Floats


class Entrant:
    """A policy, and its episodes so far by their seeds."""

    def __init__(self, survey: Survey, weights: Candidate, author: object = None) -> None:
        self._survey, self.weights = survey, weights
        self.author = author
        """The search that proposed it."""
        self.is_challenged = False
        self.episodes: dict[int, Episode] = {}
        self._efforts: dict[int, float] = {}

    def returns(self, seeds: list[int] | None = None) -> Floats:
        """On these seeds, which it plays if it has not yet. By default, on all that it knows."""
        seeds = list(self.episodes) if seeds is None else seeds
        if new := [seed for seed in seeds if seed not in self.episodes]:
            played = self._survey.play(self.weights, np.array(new, np.uint64))
            for seed, episode in zip(new, played, strict=True):
                self.episodes[seed] = episode._replace(inputs=np.zeros(0), legal=None)
                self._efforts[seed] = self._survey.effort(episode)
        values = np.array([self._survey.endings.value(self.episodes[seed]) for seed in seeds])
        return np.asarray(values - self._survey.price_of([self._efforts[seed] for seed in seeds]))

    @property
    def length(self) -> float:
        """Of its mean episode, in steps."""
        return float(np.mean([episode.steps for episode in self.episodes.values()]))

    def cost(self, seeds: list[int]) -> float:
        return self.length * sum(seed not in self.episodes for seed in seeds)


class Outcome(Enum):
    """For a challenger. LEVEL is shown to be neither better nor worse than the champion."""

    GAIN, LEVEL, LOSS = range(3)


class Contest:
    """The champion and each challenger play the same episodes.

    A win retires all seeds so far. Luck on them would flatter the winner from then on.
    """

    def __init__(self, survey: Survey, start: Candidate) -> None:
        self.survey, self._problem, self._tuning = survey, survey.problem, survey.tuning
        self.start = self.champion = Entrant(survey, start)
        survey.first_episodes = self.start.episodes
        self._seeds: list[int] = []
        self._squares = self._freedom = 0.0
        """Of all returns so far, about the means of their own policies."""
        self.start.returns(self.seeds(1))

    @property
    def found(self) -> Found:
        totals = [episode.rewards.sum() for episode in self.champion.episodes.values()]
        return Found(self.champion.weights, float(np.mean(totals)))

    def has_closed(self, share: float) -> bool:
        """Whether the champion has come so much of the way from the start to the best episode."""
        first, now = (entrant.returns().mean() for entrant in (self.start, self.champion))
        return bool(now - first > share * (self.survey.highest - first))

    @property
    def allowance(self) -> float:
        """The steps that one contest may cost."""
        budget, (dear, free) = self._problem.budget, self._tuning.contest_share
        return min((free if self.survey.steps_are_free else dear) * budget.steps, budget.left)

    def seeds(self, count: int) -> list[int]:
        self._seeds += self._problem.fresh_seeds(max(count - len(self._seeds), 0)).tolist()
        return self._seeds[:count]

    def rounds(self, length: float) -> list[int]:
        """How many episodes of this length each round adds up to."""
        multiple = max(int(self._tuning.short_episode / length), 1)
        counts = multiple * 2 ** np.arange(int(np.log2(self._tuning.most_episodes)) + 1)
        return list(counts.tolist())

    def challenge(self, weights: Candidate, author: object) -> float:
        """Make these weights the champion if they gain, and say how much. Otherwise that is 0.

        Being level is enough if they are the simpler kind, or if they come from the champion's
        author and have played about as many episodes.
        """
        challenger, span = Entrant(self.survey, weights, author), self.survey.span
        expected = self._expected_gain(weights)
        if expected is not None and expected < -self._tuning.veto * span:
            return 0.0
        simpler = _is_network(self.champion) - _is_network(challenger)
        outcome, gain, error = self._play(challenger, expected)
        is_no_worse = gain - error >= -2 * self._tuning.negligible * span
        is_as_tried = 2 * len(challenger.episodes) >= len(self.champion.episodes)
        is_successor = author is self.champion.author and is_as_tried
        wins_tie = is_no_worse if simpler > 0 else is_successor and not simpler
        loser = challenger
        if outcome is Outcome.GAIN or (outcome is Outcome.LEVEL and wins_tie):
            self.champion, loser, self._seeds = challenger, self.champion, []
        self._squares, self._freedom = self._spread_with(loser)
        return gain if outcome is Outcome.GAIN else 0.0

    def _expected_gain(self, weights: Candidate) -> float | None:
        """In the model, if that is trusted."""
        survey, baseline = self.survey, self._problem.baseline
        if not survey.can_imagine_episodes:
            return None
        theirs, ours = baseline.model(self.champion.weights), baseline.model(weights)
        values = Imagination(survey, midway=True).values(
            lambda inputs, who: np.where(who[:, None], ours(inputs), theirs(inputs)), 2, 64
        )
        most = max(survey.span, survey.ceiling - survey.lowest)
        return float(np.clip(values[1] - values[0], -most, most))

    def _play(self, challenger: Entrant, expected: float | None) -> tuple[Outcome, float, float]:
        """Rounds of twice as many episodes each time, until the outcome is clear.

        Also gives the mean gain, and its standard error.
        """
        champion, budget, tuning = self.champion, self._problem.budget, self._tuning
        last_step = budget.steps + self.allowance
        self._seeds, champion.is_challenged = self._opening_seeds(), True
        gains = self._gains(challenger, 1)
        rounds = self.rounds(max(champion.length, challenger.length))
        for count in rounds:
            is_cut_short = False
            try:
                gains = self._gains(challenger, count)
            except BudgetSpent:  # The last round that was finished decides.
                is_cut_short, count = True, len(gains)
            gain, error, more = float(gains.mean()), self._error(gains), self.seeds(2 * count)
            if expected is not None:
                real = count / (count + tuning.model_episodes)
                gain, error = real * gain + (1 - real) * expected, error * np.sqrt(real)
            is_cut_short |= budget.steps + champion.cost(more) + challenger.cost(more) > last_step
            is_last, is_long = is_cut_short or count == rounds[-1], count >= rounds[3]

            bar = min(tuning.final_z * np.sqrt(rounds[-1] / count), tuning.early_z)
            if gain > (tuning.short_z if is_cut_short else bar) * error:
                return Outcome.GAIN, gain, error
            if is_last and is_long and gain > 0 and gains.min() >= 0:
                return Outcome.GAIN, gain, error
            if gain < -(1 if is_last or is_long else 2) * tuning.short_z * error:
                return Outcome.LOSS, gain, error
            if is_last or (is_long and gain + error <= tuning.negligible * self.survey.span):
                break
        return Outcome.LEVEL, gain, error

    def _opening_seeds(self) -> list[int]:
        """Those that the champion has played, in an order in which no easy start decides twice."""
        champion, problem = self.champion, self._problem
        known = [seed for seed in self._seeds if seed in champion.episodes]
        if not known and self.allowance < 2 * champion.length:
            known = list(champion.episodes)  # There are no steps for it to play again.
        elif len(known) == 1 and champion.is_challenged:
            is_affordable = problem.budget.left >= 2 * champion.length
            return [*problem.fresh_seeds(int(is_affordable)).tolist(), *known]
        return known[1:] + known[:1]

    def _gains(self, challenger: Entrant, count: int) -> Floats:
        seeds = self.seeds(count)
        ours, theirs = challenger.returns(seeds), self.champion.returns(seeds)
        return np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)

    def _error(self, gains: Floats) -> float:
        """The standard error of their mean. A few gains say little about their own spread, so
        the usual spread of a policy's returns counts as one more."""
        squares, freedom = self._spread_with(self.champion)
        usual = (squares + (self.survey.span / 4) ** 2) / (freedom + 1)
        return float(np.sqrt(usual + len(gains) * gains.var()) / len(gains))

    def _spread_with(self, entrant: Entrant) -> tuple[float, float]:
        returns = entrant.returns()
        return self._squares + len(returns) * returns.var(), self._freedom + len(returns) - 1


def _is_network(entrant: Entrant) -> int:
    return isinstance(entrant.weights, NetworkModel)

"""Keep the best policy so far, and give it up only for a gain that the simulator confirms."""

from collections import Counter
from enum import Enum

import numpy as np

from shail.fitting.baseline import Candidate
from shail.policies.models import NetworkModel
from shail.problem import Found
from shail.simulation.replay import Episode
from shail.solvers.default.imagination import Imagination
from shail.solvers.default.survey import Survey
from shail_protocol.episodes import Floats


class Entrant:
    """A policy, and its episodes so far by their seeds."""

    def __init__(self, survey: Survey, weights: Candidate) -> None:
        self._survey, self.weights = survey, weights
        self.episodes: dict[int, Episode] = {}

    def returns(self, seeds: list[int] | None = None) -> Floats:
        """On these seeds, which it plays if it has not yet. By default, on all that it knows."""
        seeds = list(self.episodes) if seeds is None else seeds
        if new := [seed for seed in seeds if seed not in self.episodes]:
            played = self._survey.play(self.weights, np.array(new, np.uint64))
            for seed, episode in zip(new, played, strict=True):
                self.episodes[seed] = episode._replace(inputs=np.zeros(0), legal=None)
        return np.array([self._survey.value(self.episodes[seed]) for seed in seeds])

    @property
    def length(self) -> float:
        """Of its mean episode, in steps."""
        return float(np.mean([episode.steps for episode in self.episodes.values()]))

    def cost(self, seeds: list[int]) -> float:
        return self.length * sum(seed not in self.episodes for seed in seeds)


class Outcome(Enum):
    """For a challenger. LEVEL is no worse than the champion, but not shown to be better."""

    GAIN, LEVEL, LOSS = range(3)


class Contest:
    """The champion and each challenger play the same episodes.

    A seed is retired once it has decided a few wins, so that luck on it cannot add up.
    """

    def __init__(self, survey: Survey, start: Candidate) -> None:
        self.survey, self._problem, self._tuning = survey, survey.problem, survey.tuning
        self.start = self.champion = Entrant(survey, start)
        self._seeds: list[int] = []
        self._wins: Counter[int] = Counter()
        self.start.returns(self.seeds(1))

    @property
    def found(self) -> Found:
        totals = [episode.rewards.sum() for episode in self.champion.episodes.values()]
        return Found(self.champion.weights, float(np.mean(totals)))

    @property
    def allowance(self) -> float:
        """The steps that one contest may cost."""
        budget = self._problem.budget
        return min(self._tuning.contest_share * budget.max_steps, budget.left)

    def seeds(self, count: int) -> list[int]:
        self._seeds += self._problem.fresh_seeds(max(count - len(self._seeds), 0)).tolist()
        return self._seeds[:count]

    def rounds(self, length: float) -> list[int]:
        """How many episodes of this length each round adds up to."""
        multiple = max(int(self._tuning.short_episode / length), 1)
        counts = multiple * 2 ** np.arange(int(np.log2(self._tuning.most_episodes)) + 1)
        return list(counts.tolist())

    def challenge(self, weights: Candidate, wins_ties: bool) -> Outcome:
        """A gain makes these weights the champion.

        So does being level, if they come from a search that `wins_ties` or are the simpler kind.
        """
        challenger = Entrant(self.survey, weights)
        simpler = _is_network(self.champion) - _is_network(challenger)
        wins_ties = simpler > 0 or (wins_ties and not simpler)
        outcome = self._play(challenger, wins_ties, self._expected_gain(weights))
        if outcome is Outcome.GAIN or (wins_ties and outcome is Outcome.LEVEL):
            self.champion = challenger
            self._wins.update(challenger.episodes.keys())
            self._seeds = [s for s in self._seeds if self._wins[s] < self._tuning.wins_a_seed]
        return outcome

    def _expected_gain(self, weights: Candidate) -> float | None:
        """In the model, if that is trusted."""
        survey, baseline = self.survey, self._problem.baseline
        if survey.trust < self._tuning.least_trust:
            return None
        theirs, ours = baseline.model(self.champion.weights), baseline.model(weights)
        values = Imagination(survey).values(
            lambda inputs, who: np.where(who[:, None], ours(inputs), theirs(inputs)), 2, 32
        )
        return float(values[1] - values[0])

    def _play(self, challenger: Entrant, wins_ties: bool, expected: float | None) -> Outcome:
        """Rounds of twice as many episodes each time, until the outcome is clear."""
        champion, budget, tuning = self.champion, self._problem.budget, self._tuning
        rounds, last_step = self.rounds(champion.length), budget.steps + self.allowance
        if expected is not None and expected < -tuning.veto * self.survey.span:
            return Outcome.LOSS
        for count in rounds:
            seeds, more = self.seeds(count), self.seeds(2 * count)
            ours, theirs = challenger.returns(seeds), champion.returns(seeds)
            gains = np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)
            gain, error, span = gains.mean(), self._error(gains), self.survey.span
            if expected is not None:
                gain += (expected - gain) * tuning.model_episodes / (count + tuning.model_episodes)
            next_cost = champion.cost(more) + challenger.cost(more)
            last = count == rounds[-1] or budget.steps + next_cost > last_step

            bar = tuning.final_z * (1 if last else np.sqrt(rounds[-1] / count))
            if gain > min(bar, tuning.early_z) * error:
                return Outcome.GAIN
            if gain < -error:
                return Outcome.LOSS
            if last and gain > 0 and gains.min() >= 0:
                return Outcome.GAIN
            if last or (count >= rounds[2] and gain + error <= tuning.negligible * span):
                break
        return Outcome.LEVEL if gain >= -wins_ties * error / 2 else Outcome.LOSS

    def _error(self, gains: Floats) -> float:
        """The standard error of their mean. A few gains say little about their own spread, so
        that of the champion's returns counts as one more."""
        known = self.champion.returns()
        spread = known.std(ddof=1) if len(known) > 2 else self.survey.span / 4
        return float(np.sqrt((spread**2 + len(gains) * gains.var()) / len(gains) ** 2))


def _is_network(entrant: Entrant) -> int:
    return isinstance(entrant.weights, NetworkModel)

"""Keep the best policy so far, and give it up only for a gain that fresh episodes confirm."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from shail.problem import Found, Problem
from shail.solvers.default.admissible import Admissible
from shail.solvers.default.outlook import ReturnBounds
from shail_protocol.episodes import Floats, Seeds


class Rounds(NamedTuple):
    """The episodes played by the end of each round."""

    first: int
    second: int
    third: int
    fourth: int
    last: int


ROUNDS = Rounds(4, 8, 16, 32, 64)
SHORT_EPISODE = 50
"""Episodes with fewer steps are cheap and noisy, so the rounds grow to make up for them."""
EARLY_Z, FINAL_Z = 3.0, 1.65
"""The standard errors that a gain must clear in the first rounds, and in the last."""
NEGLIGIBLE, NEAR = 0.01, 0.06
"""As shares of the span of returns: a gain not worth confirming, and a gap to the ceiling."""
SELDOM = 0.25
"""A policy that misses the ceiling in no more than this share of episodes has rare failures."""


class Entrant:
    """A policy, and what it has earned on the contest's episodes so far."""

    def __init__(self, problem: Problem, seeds: Seeds, weights: Floats) -> None:
        self._problem, self._seeds, self.weights = problem, seeds, weights
        self.so_far, self._steps = np.empty(0), 0

    def returns(self, count: int) -> Floats:
        if count > len(self.so_far):
            problem, before = self._problem, self._problem.budget.steps
            more = problem.returns(self.weights[None], self._seeds[len(self.so_far) : count])
            self.so_far = np.append(self.so_far, more)
            self._steps += problem.budget.steps - before
        return self.so_far[:count]

    def cost(self, count: int) -> float:
        """About how many more steps it would take to know so many episodes."""
        return max(count - len(self.so_far), 0) * self._steps / len(self.so_far)

    @property
    def ends_early(self) -> bool:
        """Whether any of its episodes so far was over before the horizon."""
        return self._steps < len(self.so_far) * self._problem.simulator.environment.horizon

    def rounds(self) -> Rounds:
        self.returns(ROUNDS.first)
        multiple = max(SHORT_EPISODE * len(self.so_far) // self._steps, 1)
        return Rounds(*(count * multiple for count in ROUNDS))


class Outcome(Enum):
    """For a challenger. LEVEL is no worse than the champion, but not shown to be better."""

    GAIN, LEVEL, LOSS = range(3)


class Contest:
    """The champion and each challenger play the same episodes, on which neither was trained."""

    def __init__(self, problem: Problem, admissible: Admissible, start: Floats) -> None:
        self.problem, self.admissible, self.outlook = problem, admissible, ReturnBounds(problem)
        self._seeds = problem.fresh_seeds(ROUNDS.last * SHORT_EPISODE)
        self.start = self.champion = self._enter(start)

    @property
    def found(self) -> Found:
        known = self.champion.so_far
        return Found(self.champion.weights, float(known.mean()) if len(known) else None)

    def open(self) -> None:
        """Play the start's first round, so that a last contest costs only the challenger's."""
        self.start.rounds()

    def challenge(self, weights: Floats, wins_ties: bool) -> bool:
        """Whether these weights gain, and so are the champion.

        One that `wins_ties` is the champion if it is merely level, though that is no gain.
        """
        # Rounding can leave a projection outside, where survey and pairs differ vastly in scale.
        if not self.admissible.contains(weights):
            return False
        challenger = self._enter(weights)
        if not wins_ties and self._mends_no_failure(challenger):
            return False
        outcome = self._play(challenger, wins_ties)
        if outcome is Outcome.GAIN or (wins_ties and outcome is Outcome.LEVEL):
            self.champion = challenger
        return outcome is Outcome.GAIN

    def settle_for(self, weights: Floats) -> None:
        """Make these the champion, if they keep a third of its gain over the start."""
        if not self.admissible.contains(weights):
            return
        modest = self._enter(weights)
        count = modest.rounds().fourth
        first, kept, whole = (e.returns(count).mean() for e in (self.start, modest, self.champion))
        if kept - first > max(whole - first, 0) / 3:
            self.champion = modest

    def is_near_ceiling(self, returns: Floats, share: float = NEAR) -> bool:
        return bool(self.outlook.reaches_ceiling(returns.mean(keepdims=True), share)[0])

    def _enter(self, weights: Floats) -> Entrant:
        return Entrant(self.problem, self._seeds, self.admissible.scaled_to_floor(weights))

    def _mends_no_failure(self, challenger: Entrant) -> bool:
        """Whether the champion seldom fails, and the challenger does no better where it does."""
        known = self.champion.so_far
        failed = np.flatnonzero(~self.outlook.reaches_ceiling(known))
        if len(known) < ROUNDS.third or not 0 < len(failed) <= SELDOM * len(known):
            return False
        again = self.problem.returns(challenger.weights[None], self._seeds[failed])
        return bool(again.sum() <= known[failed].sum())

    def _play(self, challenger: Entrant, wins_ties: bool) -> Outcome:
        """Play rounds of twice as many episodes each time, until the outcome is clear."""
        champion = self.champion
        rounds = min(champion.rounds(), challenger.rounds())
        for count in rounds:
            theirs, ours = champion.returns(count), challenger.returns(count)
            gains = np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)
            gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(count)

            next_cost = champion.cost(2 * count) + challenger.cost(2 * count)
            cut_short = count < rounds.last and next_cost > self.problem.budget.left
            flawless = count >= rounds.fourth and self.outlook.reaches_ceiling(ours).all()
            last = count == rounds.last or cut_short or flawless
            if gain > _bar(count, rounds.last, cut_short) * error:
                return Outcome.GAIN
            if last and gains.min() >= 0 and gain > 0:
                return Outcome.GAIN
            if gain < -error * (1 if count < rounds.third else 0.5):
                return Outcome.LOSS

            identical = not gains.any() and count >= len(champion.so_far)
            negligible = gain + error < NEGLIGIBLE * self.outlook.span and count > rounds.first
            if (
                last
                or identical
                or (wins_ties and negligible and self.is_near_ceiling(champion.so_far))
            ):
                break
        return Outcome.LEVEL if gain >= 0 else Outcome.LOSS


def _bar(count: int, final_count: int, cut_short: bool) -> float:
    """Standard errors that a gain must clear. It is lower where a limit ends the rounds."""
    bar = min(EARLY_Z, FINAL_Z * np.sqrt(final_count / count))
    return float(min(bar, stdtrit(count - 1, ndtr(FINAL_Z))) if cut_short else bar)

"""Keep the best policy so far, and give it up only for a gain that fresh episodes confirm."""

import numpy as np
from scipy.special import ndtr, stdtrit

from shail.problem import Found, Problem
from shail.solvers.outlook import Outlook
from shail_protocol.episodes import Floats, Seeds

ROUNDS = 4, 8, 16, 32, 64
"""Episodes played by the end of each round."""
SHORT_EPISODE = 50
"""Episodes with fewer steps are cheap and noisy, so the rounds grow to make up for them."""
EARLY_Z, FINAL_Z = 3.0, 1.65
"""The standard errors that a gain must clear in the first rounds, and in the last."""
NEGLIGIBLE, NEAR = 0.01, 0.06
"""As shares of the span of returns: a gain not worth confirming, and a gap to the ceiling."""


class Entrant:
    """A policy, and what it has earned on the contest's episodes so far."""

    def __init__(self, problem: Problem, seeds: Seeds, weights: Floats) -> None:
        self._problem, self._seeds, self.weights = problem, seeds, weights
        self.known, self._steps = np.empty(0), 0

    def returns(self, count: int) -> Floats:
        if count > len(self.known):
            problem, before = self._problem, self._problem.budget.steps
            more = problem.returns(self.weights[None], self._seeds[len(self.known) : count])
            self.known = np.append(self.known, more)
            self._steps += problem.budget.steps - before
        return self.known[:count]

    def cost(self, count: int) -> float:
        """About how many more steps it would take to know so many episodes."""
        return max(count - len(self.known), 0) * self._steps / len(self.known)

    def rounds(self) -> list[int]:
        self.returns(ROUNDS[0])
        multiple = max(SHORT_EPISODE * len(self.known) // self._steps, 1)
        return [count * multiple for count in ROUNDS]


class Contest:
    """The champion and each challenger play the same episodes, on which neither was trained."""

    def __init__(self, problem: Problem, start: Floats) -> None:
        self.problem, self._seeds = problem, problem.fresh_seeds(ROUNDS[-1] * SHORT_EPISODE)
        self.start = self.holder = Entrant(problem, self._seeds, start)
        self.outlook = Outlook(problem)

    @property
    def champion(self) -> Floats:
        return self.holder.weights

    @property
    def found(self) -> Found:
        known = self.holder.known
        return Found(self.champion, float(known.mean()) if len(known) else None)

    def open(self) -> None:
        """Play the start's first round now, so that a limit on steps need spare only one more."""
        self.start.rounds()

    def challenge(self, weights: Floats, favoured: bool) -> bool:
        """Whether these weights gain, and so are the champion.

        A `favoured` challenger is the champion if it merely does no worse, though that counts as
        no gain. So its contest can end as soon as little is at stake.
        """
        champion, challenger = self.holder, Entrant(self.problem, self._seeds, weights)
        rounds = min(champion.rounds(), challenger.rounds())
        for count in rounds:
            theirs, ours = champion.returns(count), challenger.returns(count)
            gains = np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)
            gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(count)
            next_cost = champion.cost(2 * count) + challenger.cost(2 * count)
            cut_short = count < rounds[-1] and next_cost > self.problem.budget.left
            last = cut_short or count == rounds[-1]
            bar = min(EARLY_Z, FINAL_Z * np.sqrt(rounds[-1] / count))
            bar = min(bar, stdtrit(count - 1, ndtr(FINAL_Z))) if cut_short else bar
            if gain > bar * error or (last and gains.min() >= 0 < gain):
                self.holder = challenger
                return True
            if gain < (-error if count < rounds[2] else -0.5 * error):
                return False
            if last or (not gains.any() and count >= len(champion.known)):
                break
            negligible = gain + error < NEGLIGIBLE * self.outlook.span and self.is_near_ceiling()
            if favoured and count > rounds[0] and negligible:
                break
        if favoured and gain >= 0:
            self.holder = challenger
        return False

    def settle_for(self, weights: Floats) -> None:
        """Make these the champion, if they keep a third of its gain over the start."""
        modest = Entrant(self.problem, self._seeds, weights)
        count = modest.rounds()[3]
        first, kept, whole = (e.returns(count).mean() for e in (self.start, modest, self.holder))
        if kept - first > max(whole - first, 0) / 3:
            self.holder = modest

    def is_near_ceiling(self) -> bool:
        return bool(self.outlook.reaches_ceiling(self.holder.known.mean(), NEAR))

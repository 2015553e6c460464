"""Keep the best policy so far, and give it up only for a gain that fresh episodes confirm."""

import numpy as np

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
MOSTLY = 0.75
LEAST_STEPS = 6000
"""Before this, too little has been tried to believe in the ceiling."""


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

    def rounds(self) -> list[int]:
        self.returns(ROUNDS[0])
        multiple = max(SHORT_EPISODE * len(self.known) // self._steps, 1)
        return [count * multiple for count in ROUNDS]


class Contest:
    """The champion and each challenger play the same episodes, on which neither was trained."""

    def __init__(self, problem: Problem, start: Floats) -> None:
        self._problem, self._seeds = problem, problem.fresh_seeds(ROUNDS[-1] * SHORT_EPISODE)
        self._start = self._champion = Entrant(problem, self._seeds, start)
        self.outlook = Outlook(problem)

    @property
    def champion(self) -> Floats:
        return self._champion.weights

    @property
    def found(self) -> Found:
        known = self._champion.known
        return Found(self.champion, float(known.mean()) if len(known) else None)

    def challenge(self, weights: Floats, favoured: bool) -> bool:
        """Whether these weights gain, and so are the champion.

        A `favoured` challenger is the champion if it merely does no worse, though that counts as
        no gain. So its contest can end as soon as little is at stake.
        """
        champion, challenger = self._champion, Entrant(self._problem, self._seeds, weights)
        rounds = min(champion.rounds(), challenger.rounds())
        for count in rounds:
            theirs, ours = champion.returns(count), challenger.returns(count)
            gains = np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)
            gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(count)
            bar = min(EARLY_Z, FINAL_Z * np.sqrt(rounds[-1] / count)) * error
            if gain > bar or (count == rounds[-1] and gains.min() >= 0 < gain):
                self._champion = challenger
                return True
            if gain < (-error if count < rounds[2] else -0.5 * error):
                return False
            if not gains.any() and count >= len(champion.known):
                break
            if favoured and count > rounds[0] and gain + error < NEGLIGIBLE * self.outlook.span:
                break
        if favoured and gain >= 0:
            self._champion = challenger
        return False

    def is_decided(self) -> bool:
        """Whether the champion is so near the ceiling that little is left to gain.

        One that reaches it in most episodes must reach it in all: the rest are rare failures.
        Any other must have come some way from the start, since one ruinous penalty makes every gap
        look small. If every reward so far was 0, the first may be yet to be found.
        """
        champion, ceiling, span = self._champion, self.outlook.ceiling, self.outlook.span
        if span <= 0 or ceiling < 0 or self._problem.budget.steps < LEAST_STEPS:
            return False
        *first_rounds, fourth = champion.rounds()[:4]
        if any(champion.returns(count).mean() < ceiling - NEAR * span for count in first_rounds):
            return False
        known = champion.known
        if np.mean(known >= ceiling) >= MOSTLY:
            return bool(known.min() >= ceiling and champion.returns(fourth).min() >= ceiling)
        return bool(ceiling - known.mean() < MOSTLY * (ceiling - self._start.known.mean()))

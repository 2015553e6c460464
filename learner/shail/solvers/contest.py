"""Keep the best policy so far, and give it up only for a gain that fresh episodes confirm."""

import numpy as np

from shail.problem import Found, Problem
from shail_protocol.episodes import Floats, Seeds

ROUNDS = 4, 8, 16, 32, 64
"""Episodes played by the end of each round."""
SHORT_EPISODE = 50
"""Episodes with fewer steps are cheap and noisy, so the rounds grow to make up for them."""
EARLY_Z, FINAL_Z = 3.0, 1.65
"""The standard errors that a gain must clear before the last round, and after it."""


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
        self._champion = Entrant(problem, self._seeds, start)
        self._lowest, self._highest = np.inf, -np.inf

    @property
    def champion(self) -> Floats:
        return self._champion.weights

    @property
    def found(self) -> Found:
        known = self._champion.known
        return Found(self.champion, float(known.mean()) if len(known) else None)

    def challenge(self, weights: Floats, takes_ties: bool) -> bool:
        """Whether these weights gain, and so are the champion. With `takes_ties`, ones that do no
        worse are the champion too, though that counts as no gain."""
        champion, challenger = self._champion, Entrant(self._problem, self._seeds, weights)
        rounds = min(champion.rounds(), challenger.rounds())
        for count in rounds:
            theirs, ours = champion.returns(count), challenger.returns(count)
            gains = np.where(np.isclose(ours, theirs, rtol=1e-9, atol=0), 0, ours - theirs)
            gain, error = gains.mean(), gains.std(ddof=1) / np.sqrt(count)
            last = count == rounds[-1]
            if gain > (FINAL_Z if last else EARLY_Z) * error or (last and gains.min() >= 0 < gain):
                self._champion = challenger
                return True
            if gain < (-error if count < rounds[2] else -0.5 * error):
                return False
            if not gains.any() and count >= len(champion.known):
                break
        if takes_ties and gain >= 0:
            self._champion = challenger
        return False

    def note_returns(self, lowest: float, highest: float) -> None:
        """Hear what the episodes of a search earned."""
        self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)

    def is_decided(self) -> bool:
        """Whether the champion earns, in every episode, the most that any policy has.

        If no policy ever earned anything else, the reward may be yet to be found.
        """
        champion = self._champion
        return self._lowest < self._highest and all(
            champion.returns(count).min() >= max(self._highest, champion.known.max())
            for count in champion.rounds()
        )

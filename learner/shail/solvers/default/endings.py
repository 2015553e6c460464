"""Whether an episode that ends has failed, and what it is then charged.

Where every step costs something, ending at once earns the most. That is right if ending is the
goal, and else it is a way to cheat. An ending is a failure if random play reaches it sooner than
the teacher does.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from shail.fitting.basis import standardisation
from shail.problem import Problem
from shail.simulation.replay import Episode, Transitions
from shail_protocol.episodes import Flags, Floats

SOONER = 2
"""Random play ends at least so many times as often as the teacher."""

LAST_DECISIONS = 3
"""States this near to an ending look much like the last."""

FORETOLD = 0.4
"""States foretell endings if the last ones look final this much more often than early ones."""

_MOST_DECISIONS, _MOST_STATES = 3000, 200


class EarlyEndings:
    """A failed episode is charged as if each decision that it forfeits were the worst one seen."""

    def __init__(self, problem: Problem, random_play: dict[int, Episode]) -> None:
        """`random_play` holds episodes by their seeds."""
        self._problem, self._random_play = problem, list(random_play.values())
        self._lives = {seed: e.steps for seed, e in random_play.items() if e.terminated}
        self.rate = 0.0
        """What a forfeited decision earns. It is 0 while nothing is charged."""
        self._best_step = self._ask_at = 0.0
        self._is_failure: bool | None = None if _may_pay(self._random_play) else False

    def value(self, episode: Episode) -> float:
        return float(episode.rewards.sum()) + self.rate * self.forfeited(episode)

    def forfeited(self, episode: Episode) -> float:
        """In decisions. An ending that pays more than any other step is a goal after all."""
        if not episode.terminated or episode.rewards[-1] > self._best_step:
            return 0
        return max(self._problem.horizon - episode.steps, 0) / self._problem.acting.repeat

    def transitions(self, episodes: Sequence[Episode], discount: float) -> Transitions:
        """With each charge, discounted, in its episode's last reward."""
        steps = Transitions.of(episodes)
        forfeited = np.array([self.forfeited(episode) for episode in episodes])
        charges = self.rate * (1 - discount**forfeited) / (1 - discount)
        steps.rewards[steps.lengths.cumsum() - 1] += charges
        return steps

    def update(self) -> None:
        """Take the latest episodes into account."""
        if self._is_failure is False:
            return
        steps = Transitions.of(self._problem.replay.latest(_MOST_DECISIONS))
        living = steps.rewards[~steps.terminated]
        # One cost for every step asks for nothing but speed.
        if not (self.rate or (len(living) and living.mean() < 0 and np.ptp(steps.rewards))):
            return
        if self._is_failure is None and self._problem.replay.added > self._ask_at:
            self._is_failure = self._random_play_ends_sooner(steps)
            self._ask_at = 1.3 * self._problem.replay.added
        if self._is_failure:
            self.rate = living.min(initial=self.rate)
            self._best_step = living.max(initial=self._best_step)
            self._problem.charges_early_endings = True

    def _random_play_ends_sooner(self, steps: Transitions) -> bool | None:
        """None while it is not known that a policy has any say in when an episode ends."""
        shown = self._problem.baseline.examples.inputs
        starts, lengths = self._problem.demonstrations.whole_episodes()
        if not len(starts):  # Answers alone do not show how long the teacher lasts.
            return None
        lives = [len(episode.rewards) for episode in self._random_play if episode.terminated]
        if max(lengths.max(), steps.lengths.max()) < SOONER * min(lives):
            return None
        random_rate = len(lives) / sum(len(episode.rewards) for episode in self._random_play)
        last_states = shown[starts + lengths - 1][:: 1 + len(starts) // _MOST_STATES]
        if (share := _share_that_end(last_states, steps)) is None:
            return None
        shown_rate = share * len(starts) / int(lengths.sum())
        return random_rate > SOONER * shown_rate and self._actions_matter()

    def _actions_matter(self) -> bool:
        """A shift that ends by the clock ends at the same step, whoever plays its seed."""
        for seed, life in list(self._lives.items())[:3]:
            seeds, problem = np.array([seed], np.uint64), self._problem
            (again,) = problem.play(problem.start, seeds, limit=life + 1)
            if again.steps != life:
                return True
        return False


def _may_pay(random_play: Sequence[Episode]) -> bool:
    """Not if random play never ends, nor if living can pay and ending has a heavy price already."""
    steps = Transitions.of(random_play)
    living, last = steps.rewards[~steps.terminated], steps.rewards[steps.terminated]
    if not (len(living) and len(last)):
        return False
    return not (last.mean() < -10 * np.abs(living).mean() and np.mean(living > 0) > 0.1)


def _share_that_end(last_states: Floats, steps: Transitions) -> float | None:
    """Of the demonstrated episodes, which may have been cut off anywhere.

    One ended if its last state is most like a state that led to an ending. None, if states do not
    foretell endings in that way.
    """
    scale = standardisation(steps.inputs)[1]
    states, episodes = (
        steps.inputs[steps.before] / scale,
        steps.before - np.arange(len(steps.before)),
    )
    ends = np.repeat(steps.terminated[steps.lengths.cumsum() - 1], steps.lengths)
    near_end = ends & (steps.left <= LAST_DECISIONS)

    def look_final(distances: Floats) -> Flags:
        final, other = (
            distances[:, r].min(axis=1, initial=np.inf) for r in (steps.terminated, ~near_end)
        )
        return np.asarray(final <= other)

    def share_final(rows: Flags) -> float:
        """Each state is judged by the other episodes."""
        some = np.flatnonzero(rows)[:: 1 + rows.sum() // _MOST_STATES]
        distances = cdist(states[some], states)
        distances[episodes[some, None] == episodes] = np.inf
        return float(look_final(distances).sum() / max(len(some), 1))

    if share_final(steps.terminated) - share_final(~near_end) < FORETOLD:
        return None
    return float(look_final(cdist(last_states / scale, states)).mean())

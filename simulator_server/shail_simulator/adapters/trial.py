"""A short trial of someone else's simulator, which shows whether its episodes may take turns.

Steps may be slow or dear, so there are few. They are counted, never timed out: what the trial
finds must not depend on the machine. Its timings only set deadlines, and choose between `Rollout`
and `Play`, which give the same episodes.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np

from shail_protocol.actions import ActionSpace
from shail_simulator.adapters.action_parts import random_action
from shail_simulator.adapters.seeding import global_generators, seed_global_generators
from shail_simulator.adapters.single import Single

SEEDS = (0, 1)
STEPS = 25
"""The most in one episode."""

type State = dict[Hashable, Any]
"""Copies of all that a simulator shows, with "features" and "legal" among them."""

_COURSE = frozenset({"features", "legal", "candidates", "reward", "ending"})
"""Where these differ it is another episode. Anything else may be a clock."""


@dataclass
class Transcript:
    seed: int
    states: list[State] = field(default_factory=list)
    actions: list[Any] = field(default_factory=list)


class Trial:
    """Two random episodes, played one after the other, with which replays are compared."""

    def __init__(
        self, single: Single, space: ActionSpace, horizon: int, look: Callable[[Any], State]
    ) -> None:
        self._space, self._look = space, look
        self._seconds = defaultdict[str, list[float]](list)
        self._draws_globally = False
        self.others: list[Single] = []
        """The simulators that it made."""
        self.episodes = [self._explore(single, seed, min(horizon, STEPS)) for seed in SEEDS]

    @property
    def seconds_a_step(self) -> float:
        return median(self._seconds["step"] or [0])

    @property
    def slowest_call(self) -> float:
        """The usual seconds of a step, or of making and resetting a simulator if that is slower."""
        starting = sum(median(self._seconds[call] or [0]) for call in ("make", "reset"))
        return max(self.seconds_a_step, starting)

    def is_repeated_by(self, single: Single) -> bool:
        return not self._differences(single) & _COURSE

    def may_interleave(self, used: Single, make: Callable[[], Single]) -> bool:
        """Whether a new simulator and the used one, stepped in turn, repeat both episodes."""
        if self._draws_globally:
            return False
        try:
            self.others.append(other := self._timed("make", make))
        except Exception:  # There may be one licence, or one connection.
            return False
        if not (differences := self._differences(other, used)):
            return True
        return not differences & _COURSE and differences <= self._clocks(used)

    def _clocks(self, single: Single) -> set[Hashable]:
        """What differs even when an episode is played again alone."""
        return set().union(*(self._differences(single, first=k) for k in range(len(SEEDS))))

    def _explore(self, single: Single, seed: int, steps: int) -> Transcript:
        rng, ending, played = np.random.default_rng(seed), 0, Transcript(seed)
        seed_global_generators(seed)
        untouched = global_generators()
        self._timed("reset", single.reset, seed)
        while True:
            state: State = self._look(single) | {"ending": ending}
            played.states.append(state)
            if ending or len(played.actions) == steps or not self._space.has_choice(state["legal"]):
                break
            played.actions.append(random_action(self._space, state["legal"], rng))
            ending = self._timed("step", single.step, played.actions[-1])
        self._draws_globally |= global_generators() != untouched
        return played

    def _timed[T](self, name: str, call: Callable[..., T], *arguments: Any) -> T:
        started, result = time.perf_counter(), call(*arguments)
        self._seconds[name].append(time.perf_counter() - started)
        return result

    def _differences(self, *singles: Single, first: int = 0) -> set[Hashable]:
        """What comes out differently when each plays an episode again, as in a batch."""
        running = list(zip(singles, self.episodes[first:], strict=False))
        found, endings, step = set[Hashable](), [0] * len(running), 0
        try:
            for single, played in running:
                seed_global_generators(played.seed)
                single.reset(played.seed)
            while running:
                for (single, played), ending in zip(running, endings, strict=True):
                    state = self._look(single) | {"ending": ending}
                    found |= _differing(state, played.states[step])
                running = (
                    [] if found & _COURSE else [r for r in running if step < len(r[1].actions)]
                )
                endings = [single.step(played.actions[step]) for single, played in running]
                step += 1
        except Exception:  # The same calls went well before.
            return set(_COURSE)
        return found


def _differing(one: State, other: State) -> set[Hashable]:
    both = one.keys() & other.keys()
    same = {key for key in both if np.array_equal(one[key], other[key], equal_nan=True)}
    return (one.keys() | other.keys()) - same

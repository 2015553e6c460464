"""The stopwatch and the scoring, which are the same for every contestant.

The peers import this in their own environment, so it needs nothing of shail.
"""

import json
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

GOAL = 0.9
"""The share of the gap from random play to the teacher that ends a run."""
FIRST_EPISODES, PROMISING = 6, 0.5
"""A policy that closes less of the gap in its first episodes is spared the rest."""

type Act = Callable[[Any], Any]
"""From a batch of observations to their actions."""


class Heat(NamedTuple):
    """One contestant on one task with one seed. Its process reads this as JSON."""

    task: str
    contestant: str
    seed: int
    seconds: float
    """Its bound."""
    environment: str
    scored_seeds: list[int]
    random: float
    teacher: float
    demonstrations: dict[str, list[Any]]
    """The fields of `suite.demonstrating.Step`, as columns."""

    @classmethod
    def read(cls) -> Heat:
        return cls(**json.load(sys.stdin))


class Point(NamedTuple):
    steps: int
    seconds: float
    score: float


class Finished(BaseException):
    """Ends a contestant's training from inside."""


class Referee:
    """Time runs inside `with`, except during scoring. The curve is printed at the end."""

    def __init__(self, heat: Heat) -> None:
        self._heat, self._curve, self._excused = heat, list[Point](), 0.0
        self._envs = [gymnasium.make(heat.environment) for _ in heat.scored_seeds]

    def __enter__(self) -> Referee:
        if jax := sys.modules.get("jax"):
            jax.monitoring.register_event_duration_secs_listener(self._excuse_compiling)
        self._started = time.perf_counter()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        print(json.dumps(self._curve))
        return isinstance(error, Finished)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started - self._excused

    @property
    def is_late(self) -> bool:
        return self.seconds > self._heat.seconds

    def judge(self, steps: int, act: Act) -> None:
        """Score the policy that so many steps have bought. The goal or the bound ends the run."""
        heat, seconds = self._heat, self.seconds
        envs, seeds, cut = self._envs, heat.scored_seeds, FIRST_EPISODES
        returns = play(envs[:cut], seeds[:cut], act)
        if np.mean(returns) >= level(heat.random, heat.teacher, PROMISING):
            returns += play(envs[cut:], seeds[cut:], act)
        self._curve.append(Point(steps, seconds, score := float(np.mean(returns))))
        self._excused += self.seconds - seconds
        if score >= level(heat.random, heat.teacher, GOAL) or seconds > heat.seconds:
            raise Finished

    def _excuse_compiling(self, event: str, seconds: float, **_: object) -> None:
        """JAX's cache on disk saves this time from the second run on, so it counts for nobody."""
        is_waited_for = threading.current_thread() is threading.main_thread()
        if event == "/jax/core/compile/backend_compile_duration" and is_waited_for:
            self._excused += seconds


def level(random: float, teacher: float, share: float) -> float:
    return random + share * (teacher - random)


def play(envs: Sequence[Any], seeds: Sequence[int], act: Act) -> list[float]:
    """The return of an episode in each environment. They step together, in batches of one size."""
    observations = np.array([env.reset(seed=s)[0] for env, s in zip(envs, seeds, strict=True)])
    returns, running = [0.0] * len(envs), set(range(len(envs)))
    while running:
        actions = act(observations)
        for k in list(running):
            observations[k], reward, terminated, truncated, _ = envs[k].step(actions[k])
            returns[k] += float(reward)
            if terminated or truncated:
                running.remove(k)
    return returns

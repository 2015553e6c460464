"""One training on one row, and the scores that it is measured by."""

import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from msgspec import Struct

import shail
from shail import solvers
from shail.solvers.default.solver import solve
from shail.solvers.default.tuning import Tuning
from suite.demonstrating import demonstrated_steps
from suite.operations import FOLDER, TEACHERS, Workplace
from suite.rows import ROWS, Row

FIRST_SCORED_SEED = 10**6


class Trial(Struct, frozen=True):
    """What to train. `changes` alters the solver's `Tuning`, for an ablation."""

    row: str
    seed: int
    max_steps: int | None
    changes: dict[str, Any] = {}


class Outcome(Struct, frozen=True):
    trial: Trial
    score: float
    cloning: float
    teacher: float
    random: float
    steps: int
    seconds: float
    policy: str

    def share(self, score: float) -> float:
        """Of the gap from random to teacher."""
        return (score - self.random) / (self.teacher - self.random)


def run_trial(trial: Trial) -> Outcome:
    row = ROWS[trial.row]
    solvers.METHODS["shail"] = partial(solve, tuning=replace(Tuning(), **trial.changes))
    sim = _simulator(f"gym:{row.environment}" if callable(row.teacher) else row.environment)
    demos = demonstrations(row, sim, trial.seed)
    train = partial(shail.train, sim, demos, row.shaping, history=row.history, seed=trial.seed)
    episodes, started = None if isinstance(row.teacher, str) else 0, time.perf_counter()
    run = train(max_steps=trial.max_steps, eval_episodes=episodes, progress=False, **row.flags)
    seconds, summary = time.perf_counter() - started, run.summary
    scores: list[Any]
    if isinstance(row.teacher, str):
        uniform = train(method=lambda problem: 0 * problem.start, act="sample", progress=False)
        scores = [summary.results[who].score for who in ("policy", "il", "expert")]
        scores.append(uniform.summary.results["policy"].score)
    elif row.teacher is None:
        place, seeds = Workplace(row.environment), _scored_seeds(row)
        deciders = *map(place.following, (run.policy, run.il)), place.teacher, place.at_random()
        scores = [place.profit(decide, seeds) for decide in deciders]
    else:
        scores = [_score_policy(row, run.policy), _score_policy(row, run.il)]
        scores += _yardsticks(trial.row)
    score, cloning, teacher, random = scores
    steps = summary.simulator_steps
    return Outcome(trial, score, cloning, teacher, random, steps, seconds, summary.policy)


def _scored_seeds(row: Row) -> range:
    return range(FIRST_SCORED_SEED, FIRST_SCORED_SEED + row.episodes)


@cache
def _simulator(name: str) -> shail.Simulator:
    with chdir(FOLDER if name in TEACHERS else Path(__file__).parents[1]):
        return shail.connect(name, timeout=600)


def demonstrations(row: Row, sim: shail.Simulator, seed: int) -> shail.Demonstrations:
    """The first steps of the teacher's episodes."""
    if isinstance(row.teacher, str):
        return sim.demonstrate(row.pairs, row.teacher or None, seed)
    if row.teacher is None:
        return Workplace(row.environment).demonstrations(sim, row.pairs, seed)
    observations, actions, episodes, *_ = map(
        list, zip(*demonstrated_steps(row, seed), strict=True)
    )
    return shail.Demonstrations(observations, actions, episodes, sim=sim)


@cache
def _yardsticks(name: str) -> tuple[float, float]:
    """The scores of the teacher and of random play."""
    row = ROWS[name]
    assert callable(row.teacher)
    return _score(row, row.teacher), _score(row, lambda env, _: env.action_space.sample())


def _score_policy(row: Row, policy: shail.Policy) -> float:
    rng = np.random.default_rng(0)
    return _score(row, lambda _, observation: policy.act(observation, rng=rng), policy.reset)


def _score(
    row: Row, act: Callable[[Any, Any], Any], reset: Callable[[], None] = lambda: None
) -> float:
    """The environment's own mean return, with no shail in between."""
    env, total = gymnasium.make(row.environment), 0.0
    env.action_space.seed(0)
    for seed in _scored_seeds(row):
        observation, over = env.reset(seed=seed)[0], False
        reset()
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(env, observation))
            total, over = total + float(reward), terminated or truncated
    return total / row.episodes

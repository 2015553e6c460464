"""Try settings of a published method on one domain, with seeds that no experiment uses.

python benchmarks/paper_tuning.py driving shail-paper 20,100 learning_rate=0.01,0.1 discount=0.5
"""

import json
import sys
import time
from dataclasses import replace
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

import shail
from shail.build_problem import build_problem
from shail.problem import Found
from shail.rewards.reward import shaping_reward
from shail.runs.evaluation import Judge
from shail.settings import Settings
from shail.simulation.budget import Budget
from shail.solvers.paper import PUBLISHED
from shail.solvers.paper.optimizer import Tuning

SEEDS = range(1000, 1004)


def posed(sim: shail.Simulator, pairs: int, seed: int) -> tuple[shail.Problem, Judge]:
    expert, shaping = sim.environment.experts[0], shaping_reward(None, sim.environment)
    settings = Settings(
        environment=sim.environment,
        score=expert.score,
        score_per_step=expert.score_per_step,
        policy="linear",
        reference="max-likelihood",
        seed=seed,
    )
    demos = sim.demonstrate(pairs, seed=seed)
    return build_problem(sim, demos, shaping, settings), Judge(sim, settings, shaping, seed, demos)


def score(problem: shail.Problem, judge: Judge, found: Found | None) -> float:
    """NaN where nothing feasible was found."""
    result = found and judge.measure(problem.policy(found.weights), 200, Budget())
    return result.score if result and result.score is not None else np.nan


def main(environment: str, method: str, counts: str, *grid: str) -> None:
    axes = {name: json.loads(f"[{values}]") for name, values in (a.split("=") for a in grid)}
    with shail.connect(environment) as sim, threadpool_limits(1):
        cases = [posed(sim, pairs, seed) for pairs in json.loads(f"[{counts}]") for seed in SEEDS]
        for values in product(*axes.values()):
            changes, started = dict(zip(axes, values, strict=True)), time.monotonic()
            problems = [replace(problem, budget=Budget()) for problem, _ in cases]
            *_, best = PUBLISHED[method].together(problems, Tuning(**changes))
            scores = [score(*case, found) for case, found in zip(cases, best, strict=True)]
            steps = np.mean([problem.budget.steps for problem in problems])
            print(f"{changes}: {steps:,.0f} steps each, {time.monotonic() - started:.0f} s")
            print(np.reshape(scores, (-1, len(SEEDS))).round(2), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

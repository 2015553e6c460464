"""Steps a second, as a learner gets them."""

import time
from contextlib import suppress

import numpy as np

from shail.conformance.trial import Trial
from shail.policies.encoding import Encoding
from shail.simulation.actors import Actor, Policies
from shail.simulation.budget import Budget, BudgetSpent

BATCH = 256
SECONDS = 0.5


def measure(trial: Trial, into: dict[str, float]) -> str:
    """`Play` with random actions, and `Rollout` with a uniform policy. Both give totals."""
    environment = trial.environment
    size = min(trial.sim.batch_size(trial.columns), BATCH)
    trial.warm_up(size)
    into["Play"] = _rate(trial, trial.random_actor, size)
    if environment.rollout and (encoding := Encoding(environment.features)).is_plain:
        weights = np.zeros((1, len(environment.actions), len(environment.features) + 1))
        uniform = Policies(encoding, weights, np.zeros(size, np.int64), sample=True)
        into["Rollout"] = _rate(trial, uniform, size)
    rates = ", ".join(f"{call} {rate:,.{0 if rate > 10 else 2}f}" for call, rate in into.items())
    return f"{rates} steps a second, in batches of {size}"


def _rate(trial: Trial, actor: Actor, size: int) -> float:
    budget = Budget(deadline=time.monotonic() + SECONDS)

    def count(steps: int) -> None:
        if steps:  # However slow the simulator, wait for one step.
            budget.spend(steps)

    with suppress(BudgetSpent):
        while True:
            episodes = trial.sim.episodes(trial.series.take(size), trial.environment.signal_names)
            list(trial.sim.roll_out(episodes, actor, totals=True, tick=count))
    return budget.steps / (time.monotonic() - budget.started)

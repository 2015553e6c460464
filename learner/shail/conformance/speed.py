"""Steps a second, as a learner gets them."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from shail.conformance.actors import usual_numbers
from shail.conformance.trial import Trial
from shail.simulation.budget import Budget, BudgetSpent
from shail_protocol.episodes import Episodes, LinearPolicies, Rollouts
from shail_protocol.watchdog import Tick

BATCH = 256
SECONDS = 0.5
LONGEST_EPISODE = 1000


def measure(trial: Trial, into: dict[str, float]) -> str:
    """`Play` with random actions, and `Rollout` with a random policy. Both give totals."""
    environment, sim, space = trial.environment, trial.sim, trial.environment.action_space
    size = min(sim.batch_size(trial.columns), BATCH)
    trial.warm_up(size)
    into["Play"] = _rate(
        trial, size, lambda episodes, tick: sim.roll_out(episodes, trial.random_actor, True, tick)
    )
    if trial.rolls_out_policies:
        weights = np.zeros((1, space.width, len(environment.features) + 1))
        weights[0, space.logits :, -1], spreads = usual_numbers(space)
        policy = LinearPolicies(weights, np.zeros(size, np.int64), True, spreads)
        into["Rollout"] = _rate(
            trial,
            size,
            lambda asked, tick: sim.client.rollout(environment, asked, policy, True, tick),
        )
    rates = ", ".join(f"{call} {rate:,.{0 if rate > 10 else 2}f}" for call, rate in into.items())
    return f"{rates} steps a second, in batches of {size}"


def _rate(trial: Trial, size: int, play: Callable[[Episodes, Tick], Iterator[Rollouts]]) -> float:
    budget = Budget(deadline=time.monotonic() + SECONDS)

    def count(steps: int) -> None:
        if steps:  # However slow the simulator, wait for one step.
            budget.spend(steps)

    with suppress(BudgetSpent):
        while True:
            episodes = trial.request(trial.series.take(size), LONGEST_EPISODE)
            list(play(replace(episodes, columns=tuple(trial.environment.signal_names)), count))
    return budget.steps / (time.monotonic() - budget.started)

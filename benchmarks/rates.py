"""shail's steps a second, through gRPC to a simulator in a second process."""

from contextlib import nullcontext

import numpy as np

import shail
from peers.common import SLOPES, rate
from processes import on_one_core
from shail.common.seeds import Series
from shail.simulation.actors import Policies
from shail_protocol.episodes import RUNNING

COLUMNS = "features", "balanced"
EVALUATED = {"cartpole": 2**18, "driving": 2**16}


def evaluating(env: str, *, one_core: bool = False) -> float:
    """A greedy policy's totals, by the call behind `shail evaluate`."""
    with on_one_core() if one_core else nullcontext(), shail.connect(env) as sim:
        run = shail.train(sim, sim.demonstrate(2000), method="il", eval_episodes=0)
        return rate(lambda: shail.evaluate(sim, run, EVALUATED[env]).simulator_steps)


def sampling() -> float:
    """Whole cart-pole trajectories of a sampled policy, as a solver receives them."""
    count, series, weights = 2**14, Series(0, "bench"), np.zeros((1, 2, 5))
    weights[0, 1, :4] = SLOPES
    with shail.connect("cartpole") as sim:
        everyone = np.zeros(count, np.int64)
        policy = Policies.linear(sim.environment, weights, everyone, sample=True)

        def roll_out() -> int:
            episodes = sim.episodes(series.take(count), COLUMNS)
            return sum(chunk.steps for chunk in sim.roll_out(episodes, policy))

        return rate(roll_out)


def playing(batch: int) -> float:
    """Cart-pole through `Play`, with the policy on the learner's side."""
    series, slopes = Series(0, "bench"), SLOPES.astype(np.float32)
    with shail.connect("cartpole") as sim, sim.play() as stream:

        def play() -> int:
            report, steps = stream.reset(sim.episodes(series.take(batch), COLUMNS)), 0
            while (over := np.count_nonzero(report.endings)) < len(report.endings):
                actions = report.columns["features"] @ slopes > 0
                actions = actions[report.endings == RUNNING] if over else actions
                report, steps = stream.step(actions), steps + len(actions)
            return steps

        return rate(play)

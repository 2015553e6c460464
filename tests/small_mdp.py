"""A three-state MDP behind `Play` alone, and its exact values for tests to compare with."""

from contextlib import contextmanager

import numpy as np
from scipy.special import softmax

import shail
from shail_protocol.acting import draw
from shail_protocol.environment import Environment, Feature, Shaping, Signal
from shail_protocol.episodes import RUNNING, TRUNCATED, Report
from shail_simulator.server import start_server

X = np.array([-1.0, 0.0, 1.0])
REWARDS = np.array([[1.0, -1.0, 0.5], [0.0, 0.2, 3.0], [-1.0, 1.0, 0.0]])  # (state, action)
NEXT = np.array([[0, 1, 2], [0, 2, 1], [1, 2, 0]])
SLIP, HORIZON = 0.2, 4
LEGAL = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1]], bool)
"""The masked MDP has a third action, and its best move is illegal."""


class World:
    def __init__(self, masked, max_batch):
        self.steps = self.round_trips = 0
        self.environment = Environment(
            name="small",
            features=(Feature("x"),),
            signals=(Signal("gain"),),
            actions=("a", "b", "c")[: 2 + masked],
            horizon=HORIZON,
            max_batch=max_batch,
            shapings=(Shaping("usual", "gain"),),
            score="gain",
            legal=masked,
        )

    def batch(self):
        return Batch(self)

    def row_bytes(self, columns):
        return 32


class Batch:
    def __init__(self, world):
        self.world = world

    def reset(self, episodes):
        self.episodes, self.time = episodes, 0
        self.seeds = episodes.seeds ^ np.uint64(0xABCDEF << 40)  # Apart from the policy's draws.
        self.states = (3 * draw(self.seeds, 0)).astype(int)
        return self.report(np.zeros(len(self.seeds)))

    def step(self, actions):
        assert not self.world.environment.legal or LEGAL[self.states, actions].all()
        self.time += 1
        self.world.steps += len(actions)
        self.world.round_trips += 1
        gains, slips = REWARDS[self.states, actions], draw(self.seeds, self.time) < SLIP
        self.states = np.where(slips, self.states, NEXT[self.states, actions])
        return self.report(gains)

    def report(self, gains):
        legal = LEGAL[self.states].astype(np.uint8)
        columns = {"features": X[self.states, None], "gain": gains, "legal": legal}
        ending = TRUNCATED if self.time == self.episodes.horizon else RUNNING
        wanted = {name: columns[name] for name in self.episodes.columns}
        return Report(wanted, np.full(len(gains), ending, np.uint8))

    def close(self):
        pass


@contextmanager
def served(masked=False, max_batch=4096):
    """The simulator, and the world, which counts what reaches it."""
    world = World(masked, max_batch)
    running = start_server({"small": lambda options: world})
    try:
        with shail.connect("small", running.address) as sim:
            yield sim, world
    finally:
        running.server.stop(0).wait()


def chances(weights):
    """π(a|s) for weights (..., actions, 2) on x and a constant: (..., states, actions)."""
    logits = np.einsum("...ai,si->...sa", weights, np.column_stack([X, np.ones(3)]))
    return softmax(np.where(LEGAL, logits, -np.inf) if logits.shape[-1] == 3 else logits, axis=-1)


def exact_value(weights):
    """V of the sampled policy, by dynamic programming."""
    policy = chances(weights)
    actions, values = policy.shape[-1], np.zeros(policy.shape[:-1])
    for _ in range(HORIZON):
        later = SLIP * values[..., None] + (1 - SLIP) * values[..., NEXT[:, :actions]]
        values = (policy * (REWARDS[:, :actions] + later)).sum(axis=-1)
    return values.mean(axis=-1)

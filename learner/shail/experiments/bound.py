"""Theorem 1 of Judah et al. (2014), and a test of it on an MDP whose policies can all be listed."""

from dataclasses import dataclass
from itertools import product
from math import log
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from shail.common.arguments import number
from shail.common.seeds import generator
from shail.common.storage import refuse_to_overwrite, write_csv
from shail.experiments.folder import RESULTS, refuse_foreign, starts_with_header
from shail.experiments.plots import save_figure
from shail_protocol.episodes import Flags, Floats, Integers
from shail_protocol.errors import ShailError

STATES, ACTIONS, HORIZON = 12, 2, 4
TRAJECTORIES = 1, 2, 4, 8, 16, 32, 64, 128, 256
DELTA, TRIALS, MOST_TRIALS = 0.05, 1000, 100_000
PLOT = "bound.png"


def error_bound(trajectories: int, rivals: int, delta: float = DELTA) -> float:
    """With probability 1 − δ, a shaped consistent learner's trajectory error is at most this.

    `rivals` counts the policies that the shaping value ranks at or above the teacher's, that one
    included. With all policies counted, this is Khardon's bound for any consistent learner.
    """
    if not (trajectories >= 1 and rivals >= 1 and 0 < delta < 1):
        raise ShailError(
            f"There is no bound for {trajectories} trajectories, {rivals} rivals and δ = {delta}. "
            "Give at least one of each, and δ between 0 and 1."
        )
    return (log(rivals) - log(delta)) / trajectories


@dataclass(frozen=True)
class Mdp:
    """Policies are deterministic: an action for each state, (policies, states)."""

    start: Floats  # (states,)
    transitions: Floats  # (states, actions, states)
    horizon: int

    @classmethod
    def random(cls, rng: np.random.Generator) -> Mdp:
        """Each state is rarer than the last, so a few trajectories leave some unseen."""
        rarity = 0.65 ** np.arange(STATES)
        odds = rarity * rng.exponential(size=(STATES, ACTIONS, STATES))
        return cls(rarity / rarity.sum(), odds / odds.sum(axis=2, keepdims=True), HORIZON)

    def policies(self) -> Integers:
        states, actions, _ = self.transitions.shape
        return np.array(list(product(range(actions), repeat=states)))

    def values(self, policies: Integers, rewards: Floats) -> Floats:
        """The exact expected total of rewards (states, actions)."""
        states = np.arange(len(self.start))
        moves, values = self.transitions[states, policies], np.zeros(policies.shape)
        for _ in range(self.horizon):
            values = rewards[states, policies] + np.einsum("pst,pt->ps", moves, values)
        return values @ self.start

    def errors(self, policies: Integers, teacher: Integers) -> Floats:
        """e(π): the exact chance of disagreeing somewhere on a trajectory of the teacher's."""
        moves = self.transitions[np.arange(len(teacher)), teacher]
        errors = np.zeros(policies.shape)
        for _ in range(self.horizon):
            errors = np.where(policies == teacher, errors @ moves.T, 1.0)
        return errors @ self.start

    def visited(self, teacher: Integers, count: int, rng: np.random.Generator) -> Flags:
        """Which states each of some trajectories of the teacher's passes: (count, states)."""
        seen, chances = np.zeros((count, len(teacher)), bool), np.tile(self.start, (count, 1))
        for _ in range(self.horizon):
            states = rng.multinomial(1, chances).argmax(axis=1)
            seen[np.arange(count), states] = True
            chances = self.transitions[states, teacher[states]]
        return seen


class Point(NamedTuple):
    """A line of `results.csv`: all trials with one shaping and one number of trajectories."""

    shaping: str
    trajectories: int
    rivals: int
    bound: float
    mean_error: float
    quantile_error: float
    """The error that 1 − δ of the trials stay within."""
    share_over_bound: float


def measure(trials: int = TRIALS, seed: int = 0) -> list[Point]:
    """The teacher maximises a random reward. Helpful shaping is that reward with noise added,
    and hostile shaping is its negative. The learner breaks ties at random.
    """
    number("repeats", trials, 1, MOST_TRIALS)
    rng = generator(seed, "bound")
    mdp, reward = Mdp.random(rng), rng.normal(size=(STATES, ACTIONS))
    policies = mdp.policies()
    best = mdp.values(policies, reward).argmax()
    teacher, errors = policies[best], mdp.errors(policies, policies[best])
    helpful = reward + rng.normal(0, 0.5, reward.shape)
    shapings = {"helpful": helpful, "empty": 0 * reward, "hostile": -reward}
    values = np.array([mdp.values(policies, shaping) for shaping in shapings.values()])

    # A set of states is an integer with a bit for each. A policy is consistent if it differs from
    # the teacher in no state that the trajectories have passed.
    bits, last = 2 ** np.arange(STATES), np.array(TRAJECTORIES) - 1
    differences = (policies != teacher) @ bits
    found = np.empty((len(shapings), len(TRAJECTORIES), trials))
    for trial in range(trials):
        seen = np.bitwise_or.accumulate(mdp.visited(teacher, TRAJECTORIES[-1], rng) @ bits)[last]
        order = rng.permutation(len(policies))
        consistent = (differences[order] & seen[:, None]) == 0
        chosen = np.where(consistent, values[:, None, order], -np.inf).argmax(axis=2)
        found[..., trial] = errors[order[chosen]]
    return [
        _point(name, count, int((values[i] >= values[i, best]).sum()), found[i, j])
        for i, name in enumerate(shapings)
        for j, count in enumerate(TRAJECTORIES)
    ]


def _point(shaping: str, trajectories: int, rivals: int, errors: Floats) -> Point:
    bound, quantile = error_bound(trajectories, rivals), float(np.quantile(errors, 1 - DELTA))
    over = float(np.mean(errors > bound))
    return Point(shaping, trajectories, rivals, bound, float(errors.mean()), quantile, over)


def run_bound(folder: Path, trials: int, seed: int, force: bool) -> list[Point]:
    is_ours = starts_with_header(folder / RESULTS, Point._fields)
    for name in RESULTS, PLOT:
        refuse_foreign(folder / name, is_ours)
        refuse_to_overwrite(folder / name, force)
    points = measure(trials, seed)
    write_csv(folder / RESULTS, [Point._fields, *points])
    save_plot(folder / PLOT, points, trials)
    return points


def save_plot(path: Path, points: list[Point], trials: int) -> None:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    figure.suptitle(f"Theorem 1: a shaped consistent learner's error in {trials:,} trials")
    shapings = dict.fromkeys(point.shaping for point in points)
    for axes, shaping in zip(figure.subplots(1, 3, sharey=True), shapings, strict=True):
        own, everyone = [p for p in points if p.shaping == shaping], ACTIONS**STATES
        unshaped = [error_bound(count, everyone) for count in TRAJECTORIES]
        for label, form, colour, values in (
            ("bound without shaping", ":", "grey", unshaped),
            (f"bound at δ = {DELTA}", "--", "black", [p.bound for p in own]),
            (f"{1 - DELTA:.0%} quantile", "o-", "#0072B2", [p.quantile_error for p in own]),
            ("mean", "s-", "#D55E00", [p.mean_error for p in own]),
        ):
            axes.plot(TRAJECTORIES, values, form, color=colour, label=label, markersize=4)
        axes.set(xscale="log", xlabel="demonstrated trajectories")
        axes.set_title(f"{shaping} shaping: {own[0].rivals:,} rivals of {everyone:,}")
        axes.set_yscale("symlog", linthresh=1e-3, linscale=0.4)
        axes.set_ylim(-1e-4, 15)
        axes.set_xticks(TRAJECTORIES, map(str, TRAJECTORIES))
    figure.axes[0].set_ylabel("trajectory error")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=4, frameon=False)
    save_figure(path, figure)

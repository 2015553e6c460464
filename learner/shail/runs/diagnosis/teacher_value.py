"""What the shaping reward makes of a teacher who cannot be played."""

from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

import numpy as np

from shail.common.seeds import generator
from shail.fitting.basis import fit_basis
from shail.fitting.likelihood import Pairs
from shail.fitting.lists import ListPairs
from shail.runs.diagnosis.case import Case
from shail.runs.diagnosis.fits import affordable, states_of, unlike
from shail.runs.results import Result
from shail.simulation.replay import Transitions
from shail_protocol.episodes import Floats, Integers

EXPLAINED = 0.7
"""The share of the variance of held-out rewards that a model of them must explain."""

_MOST_STEPS, _MOST_INPUTS, _CENTRES, _BLOCK = 1500, 300, 100, 2


class Earned(NamedTuple):
    """Some demonstrated pairs, and their shaping rewards."""

    pairs: Integers
    rewards: Floats


def teacher_result(case: Case, earned: Earned | None) -> Result:
    """As if the teacher's episodes varied as the policy's do. It is empty if nothing is known."""
    own, steps = case.result, len(case.problem.demonstrated_steps)
    if not (earned and own.episodes):
        return Result()
    length = _episode_length(case) / case.problem.acting.repeat
    interval = (own.shaping_ci or 0) * sqrt(own.episodes * length / steps)
    value = round(float(earned.rewards.mean() * length), 6)
    return Result(shaping_value=value, shaping_ci=interval)


def earned_by_pairs(case: Case) -> Earned | None:
    if not len(rows := case.problem.demonstrated_steps):
        return None
    rows = rows[:: -(-len(rows) // affordable(case.problem.baseline.examples))]
    rewards = _rewards_of(case, rows)
    return None if rewards is None else Earned(rows, rewards)


def _rewards_of(case: Case, rows: Integers) -> Floats | None:
    """Demonstrations hold no signals. But in the episodes that were played, the reward may follow
    from an action and the states around it."""
    problem, examples = case.problem, case.problem.baseline.examples
    if problem.computes_rewards:
        states, actions = problem.demonstrations.features, examples.actions[rows]
        rewards = problem.computed_rewards(states[rows], actions, states[rows + 1], False)
        return rewards if np.isfinite(rewards).all() else None
    if not case.episodes or examples.inputs.shape[1] > _MOST_INPUTS:
        return None
    episodes = case.sample(4 * _MOST_STEPS) + case.kept[1:] + case.random_episodes
    steps = Transitions.of(episodes)
    played, at = problem.pairs_of(steps), np.flatnonzero(steps.left > 1)
    if len(at) < 30:
        return None
    at = at[:: -(-len(at) // _MOST_STEPS)]
    known, shown = _described(played, at), _described(examples, rows)
    reached, shown_reached = states_of(played[at + 1]), states_of(examples[rows + 1])
    if unlike(shown_reached[::4], reached[::3]).mean() > 0.5:
        return None
    after = np.vstack([reached, shown_reached])
    return _predicted(np.hstack([np.vstack([known, shown]), after]), after, steps.rewards[at])


def _described(pairs: Pairs, rows: Integers) -> Floats:
    some = pairs[rows]
    return (
        states_of(some) if isinstance(some, ListPairs) else np.hstack([some.inputs, some.targets])
    )


def _predicted(steps: Floats, after: Floats, rewards: Floats) -> Floats | None:
    """For the steps beyond those whose rewards are known, by the best model on held-out ones."""
    known = len(rewards)
    unseen = np.arange(known) // _BLOCK % 4 == 0
    best, least = None, (1 - EXPLAINED) * rewards.var()
    for predictions in _models(steps, after, np.flatnonzero(~unseen), rewards):
        if (error := np.mean((predictions[:known] - rewards)[unseen] ** 2)) <= least + 1e-12:
            best, least = predictions[known:], error
        if error <= 0.001 * rewards.var() + 1e-12:
            return best
    return None if best is None else best.clip(rewards.min(), rewards.max())


def _models(steps: Floats, after: Floats, seen: Integers, rewards: Floats) -> Iterator[Floats]:
    """What each predicts, having seen some steps. The kernel goes by the state `after` each."""
    for features, causes, ridge in ("linear", steps, 1e-6), ("rbf", after, 1e-3):
        inputs = fit_basis(features, causes[seen], generator(0, "basis"), _CENTRES)(causes)
        gram = inputs[seen].T @ inputs[seen] + ridge * np.eye(inputs.shape[1])
        yield inputs @ np.linalg.solve(gram, inputs[seen].T @ rewards[seen])


def _episode_length(case: Case) -> float:
    """The policy's, unless it ends sooner than the demonstrations do, or later than they all did.

    A log may be cut anywhere, so its short episodes count only in a task that has endings.
    """
    lengths = case.problem.demonstrations.whole_episodes()[1] * case.problem.acting.repeat
    if not (len(lengths) and any(episode.terminated for episode in case.episodes)):
        return case.length
    usual = min(
        float(np.median(lengths[:-1] if len(lengths) > 1 else lengths)), case.problem.horizon
    )
    is_racing = (case.result.shaping_value or 0) < 0 and not case.problem.charges_early_endings
    return usual if usual > case.length or (is_racing and len(lengths) > 2) else case.length

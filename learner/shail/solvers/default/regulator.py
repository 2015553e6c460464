"""A guess that needs only the survey: the linear-quadratic regulator most like the teacher.

Where features move linearly, the survey gives a model of them, and a regulator on that model is a
linear policy. It knows nothing of the shaping reward, so the contest must say if it is any good.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, block_diag, solve_discrete_are

from shail.problem import Experience
from shail.solvers.default.workspace import Workspace
from shail_protocol.episodes import Floats

MOST_UNEXPLAINED = 0.1
"""The share of the variance of an input's change that a model may miss."""
STEPS_A_COEFFICIENT = 5
COST_DRAWS, GOALS_A_COST, KEPT = 16, 64, 8
"""So many goals are tried under each of so many costs, and the best few are averaged."""
GOAL_SPREAD = 6.0
"""Around the demonstrated states. Whitened, that is a quarter of a feature's declared range."""
GUESS_NORM = 300
"""Large enough to reach the floor, so that projecting the guess hardly turns it."""
_MOST_PAIRS = 1000


class Dynamics(NamedTuple):
    """The next inputs are `drift` @ φ + `pushes`[action]. The pushes sum to 0."""

    drift: Floats  # (inputs, inputs)
    pushes: Floats  # (actions, inputs)


def guess_regulator(space: Workspace, start: Floats) -> Iterator[Floats]:
    """One proposal at most: it takes a linear model that fits and, except in a hurry, a regulator
    that is within one pair of the accuracy required.

    Nobody knows the teacher's goal, or what it costs to be far from that in each input. So draw
    both, and average the regulators that get most pairs right.
    """
    dynamics = fit_dynamics(space.survey, actions=len(start))
    if dynamics is None:
        return
    pairs = space.admissible.thinned(_MOST_PAIRS, start).pairs
    centre, discount = pairs.inputs[:, :-1].mean(axis=0), 1 - 1 / space.problem.decisions
    costs = space.rng.lognormal(size=(COST_DRAWS, len(centre)))
    goals = space.rng.normal(centre, GOAL_SPREAD, (COST_DRAWS, GOALS_A_COST, len(centre)))
    try:
        with np.errstate(all="ignore"):
            drawn = zip(costs, goals, strict=True)
            guesses = np.concatenate([regulators(dynamics, *each, discount) for each in drawn])
    except LinAlgError, ValueError:  # SciPy raises either where the model cannot be steered.
        return
    lengths = np.linalg.norm(guesses[..., :-1], axis=(1, 2), keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        return
    right = pairs.agreement(guesses).sum(axis=-1)
    like_the_teacher = right.max() + 1 >= space.admissible.least_accuracy * len(pairs)
    if like_the_teacher or space.problem.is_hurried:
        yield GUESS_NORM * (guesses / lengths)[right >= np.sort(right)[-KEPT]].mean(axis=0)


def fit_dynamics(experience: Experience, actions: int) -> Dynamics | None:
    """By least squares, if there are steps enough and it explains them."""
    inputs, taken = experience.pairs.inputs, experience.pairs.actions
    rows = np.delete(np.arange(len(inputs)), np.cumsum(experience.lengths) - 1)
    causes = np.hstack([inputs[rows], np.eye(actions)[taken[rows]] - 1 / actions])
    if len(rows) < STEPS_A_COEFFICIENT * causes.shape[1] or len(set(taken[rows])) < actions:
        return None
    changes = inputs[rows + 1] - inputs[rows]
    # The actions' columns sum to 0, so the solution of least norm has pushes that do too.
    effects = np.asarray(np.linalg.lstsq(causes, changes)[0], np.float64)
    unexplained = (causes @ effects - changes).var(axis=0)
    if (unexplained > MOST_UNEXPLAINED * changes.var(axis=0) + 1e-12).any():
        return None
    return Dynamics(np.eye(inputs.shape[1]) + effects[:-actions].T, effects[-actions:])


def regulators(dynamics: Dynamics, costs: Floats, goals: Floats, discount: float) -> Floats:
    """For each goal, weights for the action that leaves the least Σₜ discountᵗ·costs·(φₜ − goal)².

    Later actions are treated as any mix of the pushes, at a cost of its square. With the goal
    appended to φ, the sum is then φᵀ·P·φ, where P solves Riccati's equation. Between actions it
    differs only by a linear function of φ.
    Shapes: costs (inputs − 1,), goals (goals, inputs − 1), result (goals, actions, inputs).
    """
    size = len(costs)
    drift = np.sqrt(discount) * block_diag(dynamics.drift, np.eye(size))
    pushes = np.sqrt(discount) * np.pad(dynamics.pushes, ((0, 0), (0, size)))
    offset = np.hstack([np.eye(size, size + 1), -np.eye(size)])
    to_go = solve_discrete_are(drift, pushes.T, offset.T * costs @ offset, np.eye(len(pushes)))
    on_inputs, on_goal = np.hsplit(-2 * pushes @ to_go @ drift, [size + 1])
    weights = np.tile(on_inputs, (len(goals), 1, 1))
    weights[..., -1] += goals @ on_goal.T - (pushes @ to_go * pushes).sum(axis=1)
    return np.asarray(weights - weights.mean(axis=1, keepdims=True))

"""The inner loops of Algorithm 2 (Judah et al. 2014), compiled.

Weights and traces here are (lanes, inputs, actions), so that an input of 0 costs nothing.
φ(s) is passed around sparse: its non-zero `values`, and the places where they are `present`.
∇ log π(a|s) is the outer product of φ(s) and a vector: 1 for action a, less π(·|s).
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from shail_protocol.episodes import Flags, Floats, Integers


def _compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Not cached, since it compiles in seconds and the install may be read-only."""
    return cast(Function, numba.njit(nogil=True)(function))


@_compiled
def act(
    weights: Floats,
    traces: Floats,
    actions: Integers,
    lanes: Integers,
    inputs: Floats,
    legal: Flags,
    draws: Floats,
    may_hold: bool,
) -> None:
    """Lines 12 and 14: draw each lane's action, and add ∇ log π to its trace.

    Between decisions a lane holds its last action, for as long as that is legal.
    """
    columns, numbers = np.empty(weights.shape[1], np.int64), np.empty(weights.shape[1])
    probabilities = np.empty(weights.shape[2])
    for row, lane in enumerate(lanes):
        if may_hold and legal[row, actions[lane]]:
            continue
        count = 0
        for column, value in enumerate(inputs[row]):
            columns[count], numbers[count] = column, value
            count += value != 0
        present, values = columns[:count], numbers[:count]
        _policy(weights[lane], present, values, legal[row], probabilities)
        cumulative = 0.0
        for action, probability in enumerate(probabilities):
            if probability > 0 and cumulative <= draws[row]:
                actions[lane] = action
            cumulative += probability
        _add_gradient(traces[lane], 1.0, present, values, probabilities, actions[lane])


@_compiled
def reinforce(
    weights: Floats, traces: Floats, lanes: Integers, steps: Floats, discount: float
) -> None:
    """Line 15, θ ← θ + α·r·z with `steps` holding α·r, and then the next line 14's z ← γ·z."""
    for row, lane in enumerate(lanes):
        theta, trace, step = weights[lane].ravel(), traces[lane].ravel(), steps[row]
        for index in range(len(theta)):
            theta[index] += step * trace[index]
            trace[index] *= discount


@_compiled
def ascend_likelihood(
    weights: Floats,
    inputs: tuple[Integers, Integers, Floats],
    actions: Integers,
    legal: Flags,
    order: Integers,
    step: float,
) -> None:
    """Lines 17 to 19, θ ← θ + α·λ·∇ log π for each pair, with `step` holding α·λ.

    `inputs` is a CSR matrix: where each row starts, the columns, and the values.
    """
    starts, columns, numbers = inputs
    probabilities = np.empty(weights.shape[2])
    for theta in weights:
        for pair in order:
            start, end = starts[pair], starts[pair + 1]
            present, values = columns[start:end], numbers[start:end]
            _policy(theta, present, values, legal[pair], probabilities)
            _add_gradient(theta, step, present, values, probabilities, actions[pair])


@_compiled
def _policy(theta: Floats, present: Integers, values: Floats, legal: Flags, out: Floats) -> None:
    """Writes π(·|s) to `out`."""
    for action in range(len(out)):
        out[action] = 0.0 if legal[action] else -np.inf
    for k in range(len(present)):
        row, value = present[k], values[k]
        for action in range(len(out)):
            out[action] += value * theta[row, action]
    peak, total = -np.inf, 0.0
    for logit in out:
        peak = max(peak, logit)
    for action in range(len(out)):
        out[action] = np.exp(out[action] - peak)
        total += out[action]
    for action in range(len(out)):
        out[action] /= total


@_compiled
def _add_gradient(
    target: Floats,
    scale: float,
    present: Integers,
    values: Floats,
    probabilities: Floats,
    taken: int,
) -> None:
    """target ← target + scale·∇ log π(taken|s)."""
    for k in range(len(present)):
        row, value = present[k], scale * values[k]
        for action in range(len(probabilities)):
            target[row, action] -= value * probabilities[action]
        target[row, taken] += value

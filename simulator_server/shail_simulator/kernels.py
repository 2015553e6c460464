"""The compiled loop that plays whole episodes of any domain.

A batch of episodes is one array, `state[row, lane]`: a row for each variable and a lane for
each episode. Inner loops run over lanes, so that they vectorise. Nothing uses fastmath, with
which an episode's rounding would depend on its lane.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

from shail_protocol import acting
from shail_protocol.episodes import TERMINATED, TRUNCATED, Floats, Integers, Seeds

Function = TypeVar("Function", bound=Callable[..., Any])

Step = Callable[[Floats, Integers, Seeds, int, int, int], None]
"""step(state, actions, seeds, time, horizon, count) advances the first `count` lanes in place."""

ENDED = 0
"""The row, in every domain, that a step sets to 1 where the task has ended."""


def compiled(function: Function, signature: Any = None) -> Function:
    """Compile with Numba, and keep the result on disk if some folder is writable."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(signature, cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(signature, **options)(function))


_draw: Callable[[np.uint64, int], float] = numba.njit(acting.draw)


@compiled
def chance(seed: np.uint64, index: int) -> float:
    """A domain's own draw number `index`, on [0, 1), independent of a policy's draws."""
    return _draw(seed ^ np.uint64(0x5851F42D4C957F2D), index)


@compiled
def _compute_logits(
    state: Floats, first_input: int, weights: Floats, count: int, logits: Floats
) -> None:
    """Fill logits[action, lane] from weights[action, input, lane]."""
    inputs = weights.shape[1] - 1
    for action in range(len(logits)):
        total, bias = logits[action], weights[action, inputs]
        total[:count] = 0.0
        for index in range(inputs):
            weight, value = weights[action, index], state[first_input + index]
            for lane in range(count):
                total[lane] += weight[lane] * value[lane]
        for lane in range(count):
            total[lane] += bias[lane]


@compiled
def _choose_greedily(logits: Floats, count: int, best: Floats, actions: Integers) -> None:
    actions[:count] = 0
    best[:count] = -np.inf
    for action in range(len(logits)):
        logit = logits[action]
        for lane in range(count):
            actions[lane] = action if logit[lane] > best[lane] else actions[lane]
            best[lane] = max(best[lane], logit[lane])


@compiled
def _choose_by_draw(
    logits: Floats, count: int, best: Floats, seeds: Seeds, time: int, actions: Integers
) -> None:
    """The compiled twin of `acting.sample_actions`. `best` holds each lane's largest logit."""
    for lane in range(count):
        total = 0.0
        for action in range(len(logits)):
            below_best = logits[action, lane] - best[lane]
            total += np.exp(below_best) if below_best else 1.0
            logits[action, lane] = total
        threshold = _draw(seeds[lane], time) * total
        actions[lane] = 0
        for action in range(len(logits) - 1):
            actions[lane] += logits[action, lane] <= threshold


@compiled
def _copy_lane(array: Floats, source: int, target: int) -> None:
    for row in range(len(array)):
        array[row, target] = array[row, source]


def _roll_out(
    step: Step,
    state: Floats,
    seeds: Seeds,
    weights: Floats,
    first_input: int,
    sample: bool,
    horizon: int,
    rows: Integers,
    trace: Floats,
    taken: Integers,
) -> tuple[Integers, NDArray[np.uint8]]:
    """Play every lane to its end, and return the episodes' lengths and endings.

    `trace[episode, time]` receives the state's `rows`, and `taken[episode, time]` the action.
    A trace with one time slot receives totals instead. The other arrays are used up.
    """
    count, totals = len(seeds), trace.shape[1] == 1
    episode_in = np.arange(count)
    lengths, endings = np.empty(count, np.int64), np.empty(count, np.uint8)
    logits, best = np.empty((len(weights), count)), np.empty(count)
    actions, sums = np.empty(count, np.int64), np.zeros((len(rows), count))
    flat_weights = weights.reshape(-1, count)

    for time in range(horizon + 1):
        if time:
            _compute_logits(state, first_input, weights, count, logits)
            _choose_greedily(logits, count, best, actions)
            if sample:
                _choose_by_draw(logits, count, best, seeds, time - 1, actions)
            step(state, actions, seeds, time - 1, horizon, count)

        if totals:
            for index in range(len(rows)):
                total, value = sums[index], state[rows[index]]
                for lane in range(count):
                    total[lane] += value[lane]
        else:
            for lane in range(count):
                for index in range(len(rows)):
                    trace[episode_in[lane], time, index] = state[rows[index], lane]
                if time:
                    taken[episode_in[lane], time - 1] = actions[lane]

        ended = 0
        for lane in range(count):
            ended += state[ENDED, lane] != 0
        if ended or time == horizon:
            for lane in range(count - 1, -1, -1):
                if state[ENDED, lane] or time == horizon:
                    episode = episode_in[lane]
                    lengths[episode] = time
                    endings[episode] = TERMINATED if state[ENDED, lane] else TRUNCATED
                    if totals:
                        for index in range(len(rows)):
                            trace[episode, 0, index] = sums[index, lane]
                    count -= 1  # The last running lane moves into the gap.
                    if lane < count:
                        episode_in[lane], seeds[lane] = episode_in[count], seeds[count]
                        for array in state, flat_weights, sums:
                            _copy_lane(array, count, lane)
            if count == 0:
                break
    return lengths, endings


@cache
def rollout_kernel() -> Callable[..., tuple[Integers, NDArray[np.uint8]]]:
    """`_roll_out`, compiled once for all domains.

    Numba's cache cannot hold a function that takes another, unless a signature declares that
    argument as a pointer to a function.
    """
    state, integers, seeds = types.f8[:, ::1], types.i8[::1], types.u8[::1]
    cube, number = types.f8[:, :, ::1], types.i8
    step = types.FunctionType(types.void(state, integers, seeds, number, number, number))
    signature = step, state, seeds, cube, number, types.b1, number, integers, cube, types.i8[:, ::1]
    return compiled(_roll_out, signature)


@compiled
def join_episodes(trace: Floats, lengths: Integers, first: int, joined: NDArray[Any]) -> None:
    """Copy one column, which starts at `first` in the trace, leaving out unused time slots."""
    row = 0
    for episode in range(len(lengths)):
        for time in range(lengths[episode] + 1):
            for index in range(joined.shape[1]):
                joined[row, index] = trace[episode, time, first + index]
            row += 1

"""How linear policies act on a batch of lanes: the compiled twin of `shail_protocol.acting`."""

from math import factorial

import numpy as np

from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import inlined
from shail_simulator.lanes import draw, polynomial

_EXP_SERIES = tuple(1 / factorial(order) for order in range(10, -1, -1))


@inlined
def compute_logits(
    state: Floats,
    first_input: int,
    one_hots: Integers,
    weights: Floats,
    shared: bool,
    count: int,
    logits: Floats,
) -> None:
    """Fill logits[action, lane] from the state and weights[action, input, 0 if shared else lane].

    Terms are added in the protocol's order. Those of a lowered flag are 0, and are left out.
    """
    inputs, start = (
        state[first_input:],
        int(np.int64(0)),
    )  # For a plain 0, Numba compiles callees again.
    for group in range(len(one_hots) + 1):
        is_last = group == len(one_hots)
        stop = weights.shape[1] - 1 if is_last else one_hots[group, 1] - first_input
        if shared:  # As a constant, the stride gives each case a loop of its own.
            _add_products(logits, weights, inputs, start, stop, 0, count)
        else:
            _add_products(logits, weights, inputs, start, stop, 1, count)
        if not is_last:
            _add_weights(logits, weights, state[one_hots[group, 0]], stop, shared, count)
            start = stop + one_hots[group, 2]


@inlined
def _add_products(
    logits: Floats, weights: Floats, inputs: Floats, start: int, stop: int, stride: int, count: int
) -> None:
    """Four at a time, since stores are what costs. The bias follows the last input."""
    for action in range(len(logits)):
        total, weight = logits[action], weights[action]
        for first in range(start, stop - 3, 4):
            for lane in range(count):
                partial = total[lane] if first else 0.0
                for offset in range(4):
                    index = np.uint64(first + offset)
                    partial += weight[index, stride * lane] * inputs[index, lane]
                total[lane] = partial
        for last in range(stop - (stop - start) % 4, stop):
            for lane in range(count):
                partial = total[lane] if last else 0.0
                total[lane] = partial + weight[last, stride * lane] * inputs[last, lane]
        if stop == len(weight) - 1:
            for lane in range(count):
                total[lane] += weight[stop, stride * lane]


@inlined
def _add_weights(
    logits: Floats, weights: Floats, raised: Floats, first_flag: int, shared: bool, count: int
) -> None:
    """Of the flag that is raised in each lane."""
    for action in range(len(logits)):
        total, weight = logits[action], weights[action]
        for lane in range(count):
            flag = np.uint64(first_flag + np.int64(raised[lane]))
            total[lane] = (total[lane] if first_flag else 0.0) + weight[flag, 0 if shared else lane]


@inlined
def choose_greedily(logits: Floats, count: int, best: Floats, actions: Integers) -> None:
    for lane in range(count):
        first, second = logits[0, lane], logits[1, lane]
        actions[lane], best[lane] = second > first, second if second > first else first
    for action in range(2, len(logits)):
        for lane in range(count):
            logit, so_far, chosen = logits[action, lane], best[lane], actions[lane]
            actions[lane] = action if logit > so_far else chosen
            best[lane] = logit if logit > so_far else so_far


@inlined
def choose_by_draw(
    logits: Floats, count: int, best: Floats, seeds: Seeds, time: int, actions: Integers
) -> None:
    """Sample from the softmax. `best` holds each lane's largest logit. Both are used up."""
    cumulative, threshold, last = logits, best, len(logits) - 1
    for action in range(last + 1):
        for lane in range(count):
            cumulative[action, lane] = _exp(logits[action, lane] - best[lane])
    for action in range(last):
        for lane in range(count):
            cumulative[action + 1, lane] += cumulative[action, lane]
    for lane in range(count):
        threshold[lane], actions[lane] = draw(seeds[lane], time) * cumulative[last, lane], 0
    for action in range(last):
        for lane in range(count):
            actions[lane] += cumulative[action, lane] <= threshold[lane]


@inlined
def _exp(x: float) -> float:
    """exp(x / 256) ** 256 for x <= 0, to 13 digits. Below -40 it is too small to be drawn."""
    value = polynomial(_EXP_SERIES, x * (1 / 256))
    for _ in range(8):
        value *= value
    return value if x > -40 else 0.0

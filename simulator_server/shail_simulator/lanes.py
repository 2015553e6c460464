"""What a domain's compiled code is written with.

A batch of episodes is one array, `state[row, lane]`: a row for each variable and a lane for
each episode. Inner loops run over lanes, so that they vectorise. Nothing uses fastmath, with
which an episode's rounding would depend on its lane.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shail_protocol import acting
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import compiled, inlined

type Step = Callable[[Floats, Integers, Seeds, int, int, int], None]
"""step(state, actions, seeds, time, horizon, count) advances the first `count` lanes in place."""

ENDED = 0
"""The row, in every domain, that a step sets to 1 where the task has ended."""


class OneHot(NamedTuple):
    """Features of which exactly one is 1, and the rest 0. A step writes only which one that is.

    A linear policy then looks up one weight, and the flags are raised only if somebody reads them.
    """

    row: int
    """Holds the number of the raised flag, from 0."""
    first_flag: int
    flags: int


draw: Callable[[np.uint64, int], float] = inlined(acting.draw)


@inlined
def chance(seed: np.uint64, index: int) -> float:
    """A domain's own draw number `index`, on [0, 1), independent of a policy's draws."""
    return draw(seed ^ np.uint64(0x5851F42D4C957F2D), index)


@inlined
def polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """By Horner's rule, with the highest power first. Unlike libm's functions, it vectorises."""
    value = coefficients[0]
    for index in range(1, len(coefficients)):
        value = value * x + coefficients[index]
    return value


@compiled
def raise_flags(state: Floats, one_hots: Integers, count: int) -> None:
    """`one_hots` has a row for each `OneHot`."""
    for group in range(len(one_hots)):
        numbers = state[one_hots[group, 0]]
        for number in range(one_hots[group, 2]):
            flag = state[one_hots[group, 1] + number]
            for lane in range(count):
                flag[lane] = numbers[lane] == number

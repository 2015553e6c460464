"""What a domain's compiled code is written with.

A batch of episodes is one array, `state[row, lane]`: a row for each variable and a lane for
each episode. Inner loops run over lanes, so that they vectorise. Nothing uses fastmath, with
which an episode's rounding would depend on its lane.
"""

from collections.abc import Callable

import numpy as np

from shail_protocol import acting
from shail_protocol.episodes import Floats, Integers, Seeds
from shail_simulator.compiling import inlined

type Step = Callable[[Floats, Integers, Seeds, int, int, int], None]
"""step(state, actions, seeds, time, horizon, count) advances the first `count` lanes in place."""

ENDED = 0
"""The row, in every domain, that a step sets to 1 where the task has ended."""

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

"""How a policy acts, as `LinearPolicies` in the protocol fixes it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def draw(seed: Any, index: Any) -> Any:
    """Output number `index` of SplitMix64 started at `seed`, as a float in [0, 1).

    Takes an array of seeds as it stands, and a single seed once Numba has compiled it.
    """
    z = seed + np.multiply(np.uint64(index + 1), np.uint64(0x9E3779B97F4A7C15))
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


def choose_actions(logits: NDArray[np.float64], legal: Any = None, draws: Any = None) -> Any:
    """The best legal action or, given draws, a sampled one. Logits are (n, actions) or one row."""
    if legal is not None:
        logits = np.where(legal, logits, -np.inf)
    return logits.argmax(-1) if draws is None else sample_actions(logits, draws)


def sample_actions(logits: NDArray[np.float64], draws: NDArray[np.float64]) -> NDArray[np.int64]:
    """The action that each draw picks from the softmax of its row of logits."""
    by_action = logits.T
    cumulative = np.add.accumulate(np.exp(by_action - np.maximum.reduce(by_action)))
    actions: NDArray[np.int64] = np.add.reduce(cumulative[:-1] <= draws * cumulative[-1])
    return actions

"""How a policy acts, as `LinearPolicies` in the protocol fixes it.

Learner, server and deployed policy choose here. `shail_simulator.choosing` is the compiled twin.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Actions, Flags, Integers, LinearPolicies, Seeds

type Layers = Sequence[tuple[Any, Any]]
"""Each layer's weights (inputs, outputs) and biases (outputs,)."""

_SECOND_DRAWS = 2**48
"""A normal number takes two draws. The second lies this much further on."""


def act(
    space: ActionSpace,
    policies: LinearPolicies,
    episodes: Integers,
    features: NDArray[Any],
    seeds: Seeds,
    time: int,
    legal: Flags | None = None,
) -> Actions:
    """The codes of one step. `episodes` are places among the players, with a row of each array."""
    inputs = features.astype(np.float64, copy=False)
    if len(policies.weights) == 1:
        outputs = inputs @ policies.weights[0, :, :-1].T + policies.weights[0, :, -1]
    else:
        weights = policies.weights[policies.players[episodes]]
        outputs = np.matvec(weights[..., :-1], inputs) + weights[..., -1]
    if policies.layers:
        outputs += perceptron(policies.layers, inputs)
    noise = draw_noise(space, seeds, time) if policies.sample else None
    spreads = policies.spreads if len(policies.spreads) else 0.0
    return np.asarray(choose(space, outputs, legal, noise, spreads))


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


def perceptron(layers: Layers, inputs: Any) -> Any:
    """A network's outputs, with a ReLU between its layers. It serves NumPy and JAX alike."""
    maximum = inputs.__array_namespace__().maximum
    for weights, biases in layers[:-1]:
        inputs = maximum(inputs @ weights + biases, 0)
    weights, biases = layers[-1]
    return inputs @ weights + biases


def draw_noise(space: ActionSpace, seeds: Any, time: Any) -> NDArray[np.float64]:
    """For each part, a uniform draw if it has choices and else a normal one: (n, parts).

    One of `seeds` and `time` is an array (n,).
    """
    parts, numbers = len(space.parts), space.numbers
    seeds, index = np.asarray(seeds, np.uint64)[..., None], np.asarray(time)[..., None] * parts
    noise: NDArray[np.float64] = draw(seeds, index + np.arange(parts))
    if len(numbers):
        angles = 2 * np.pi * draw(seeds, index + numbers + _SECOND_DRAWS)
        noise[..., numbers] = np.sqrt(-2 * np.log1p(-noise[..., numbers])) * np.cos(angles)
    return noise


def choose(
    space: ActionSpace, outputs: Any, legal: Any = None, noise: Any = None, spreads: Any = 0.0
) -> Any:
    """The codes that outputs (n, width), or one row, stand for: the likeliest, or a drawn action.

    `noise` is as `draw_noise` gives it, and `spreads` has a standard deviation for each number.
    """
    if space.is_single_choice:
        return choose_actions(outputs, legal, None if noise is None else noise[..., 0])
    codes = numbers = outputs[..., space.logits :]
    if noise is not None:
        codes = numbers = numbers + spreads * noise[..., space.numbers]
    if space.choices:
        codes = np.empty((*outputs.shape[:-1], len(space.parts)))
        codes.T[space.numbers] = numbers.T
        for at, logits in space.choices.items():
            codes[..., at] = choose_actions(
                outputs[..., logits],
                None if legal is None else legal[..., logits],
                None if noise is None else noise[..., at],
            )
    return space.nearest(codes)

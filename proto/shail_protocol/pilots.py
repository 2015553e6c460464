"""Policies that act in one episode at a time, beside a simulator that plays them so."""

from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import Any

import numpy as np

from shail_protocol.acting import choose, draw_noise, perceptron
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Floats, LinearPolicies, SavedPolicies, Seeds

type Pilot = Callable[[Floats, Any, Any], Any]
"""pilot(features, legal, candidates) gives the codes of an episode's next action.

Each is one state's row of its column, or None where there is no such column.
"""
type Pilots = Callable[[int, Seeds], Pilot]
"""Makes the pilot of the episode at this place in a request, from its one seed."""
type PilotReader = Callable[[SavedPolicies], Pilots]
"""The learner's part in its private server, which knows nothing of saved policies itself."""

_NOISE_BLOCK = 256


def linear_pilot(space: ActionSpace, policies: LinearPolicies, place: int, seed: Seeds) -> Pilot:
    weights, layers = policies.weights[policies.players[place]], policies.layers
    noise, spreads = noises(space, seed, policies.sample), policies.spreads
    inputs = np.ones(weights.shape[1])
    state = inputs[:-1]  # A view. The last input stays 1.

    def pilot(features: Floats, legal: Any, candidates: None) -> Any:
        state[...] = features
        outputs = weights.dot(inputs)
        if layers:
            outputs += perceptron(layers, state)
        return choose(space, outputs, legal, next(noise), spreads)

    return pilot


def noises(space: ActionSpace, seed: Seeds, sample: bool) -> Iterator[Floats | None]:
    """A policy's noise for one step after another, drawn a block at a time."""
    if not sample:
        yield from repeat(None)
    for start in count(0, _NOISE_BLOCK):
        yield from draw_noise(space, seed, np.arange(start, start + _NOISE_BLOCK))

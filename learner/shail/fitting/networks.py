"""Networks as training has them, and their cloning by gradient descent."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from shail.common.blocks import by_blocks
from shail.fitting import held_out
from shail.fitting.basis import standardisation
from shail.fitting.compiling import blend, compiled, finished, single
from shail.fitting.likelihood import Pairs
from shail.fitting.lists import AMONG_SHORTLIST, SHORTLIST, ListPairs
from shail.policies.distributions import Distribution
from shail.policies.models import NetworkModel, forward
from shail_protocol.episodes import Floats

HIDDEN = 64, 64
BATCH, CHUNK = 128, 50
"""Pairs in a gradient step, and steps in one compiled call."""

LEARNING_RATE, WEIGHT_DECAY, AVERAGING = 3e-3, 0.01, 0.02
FEWEST_STEPS, MOST_STEPS, STEPS_A_PAIR = 1500, 20_000, 2
CHECKS = 10
"""How often a fit is judged on held-out pairs."""

ENOUGH_HELD_OUT = 500


class Network(NamedTuple):
    """As `NetworkModel`, but with inputs and outputs in standard units."""

    weights: Any
    layers: tuple[tuple[Any, Any], ...]

    def __call__(self, inputs: Any) -> Any:
        return forward(self.weights, self.layers, inputs)


class Scaling(NamedTuple):
    """Standard units for a network's inputs."""

    mean: Floats
    scale: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return (inputs - self.mean) / self.scale

    def model(self, network: Network, distribution: Distribution) -> NetworkModel:
        """The same function, from the simulator's units to the simulator's units."""
        return NetworkModel(*_rescaled(network, self.mean, self.scale, *distribution.units))

    def network(self, model: NetworkModel, distribution: Distribution) -> Network:
        """The inverse of `model`."""
        offsets, factors = distribution.units
        inverse = -self.mean / self.scale, 1 / self.scale, -offsets / factors, 1 / factors
        return Network(*single(_rescaled(model, *inverse)))


class NetworkFit(NamedTuple):
    model: NetworkModel
    agreement: Floats
    """With the first pairs, each while it was held out."""
    steps: int
    """As many as held-out pairs allow."""


def new_layers(sizes: list[int], rng: np.random.Generator) -> tuple[tuple[Any, Any], ...]:
    """Random, except that the last is 0, and so are the outputs."""
    layers = [(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in pairwise(sizes)]
    layers[-1][0].fill(0)
    return tuple(single(layers))


def new_network(inputs: int, outputs: int, rng: np.random.Generator) -> Network:
    linear = np.zeros((outputs, inputs + 1), np.float32)
    return Network(linear, new_layers([inputs, *HIDDEN, outputs], rng))


def fit_network(pairs: Pairs, rng: np.random.Generator) -> NetworkFit:
    """From pairs whose inputs are in the simulator's units.

    The fit goes on for as long as held-out pairs do not speak against it, so that it stops before
    it has learnt a teacher's noise.
    """
    scaling = Scaling(*standardisation(pairs.inputs))
    steps = int(np.clip(STEPS_A_PAIR * len(pairs), FEWEST_STEPS, MOST_STEPS))
    agreement = np.zeros(0)
    if len(pairs) >= held_out.FEWEST_PAIRS:
        trials = _trials(pairs[: held_out.MOST_PAIRS], scaling, steps, rng)
        best = max(trials.values(), key=np.sum)
        steps = max(steps for steps, trial in trials.items() if held_out.lead(best, trial) < 1)
        agreement = trials[steps]
    network = clone(pairs, scaling, steps, rng)
    return NetworkFit(scaling.model(network, pairs.distribution), agreement, steps)


def clone(pairs: Pairs, scaling: Scaling, steps: int, rng: np.random.Generator) -> Network:
    start = new_network(pairs.inputs.shape[1], pairs.distribution.space.width, rng)
    *_, last = islice(descend(start, pairs, scaling, LEARNING_RATE, rng), steps // CHUNK)
    return last


def descend(
    network: Network, pairs: Pairs, scaling: Any, rate: float, rng: np.random.Generator
) -> Iterator[Network]:
    """AdamW on −L. After each chunk of steps, it yields a running average of the network."""
    state = network, network, optimiser_state(network)
    while True:
        batches = draw_pairs(pairs, scaling, (CHUNK, BATCH), rng)
        state = _descend(state, batches, drawn_distribution(pairs), np.float32(rate))
        yield finished(state[1])


def outputs_of(network: Network, pairs: Pairs, scaling: Any) -> Any:
    outputs = by_blocks(lambda rows: network(scaling(rows)), pairs.inputs, max(HIDDEN))
    return pairs.distribution.restricted(outputs.astype(np.float64), pairs.legal)


class PairBatch(NamedTuple):
    inputs: Any
    targets: Any
    legal: Any


def draw_pairs(
    pairs: Pairs, scaling: Any, shape: tuple[int, ...], rng: np.random.Generator
) -> PairBatch:
    """Of lists it draws a quarter as many, and their inputs have an axis for the candidates."""
    if isinstance(pairs, ListPairs):
        rows, legal = pairs.shortlists(rng.choice(len(pairs), (*shape[:-1], shape[-1] // 4)), rng)
        inputs = scaling(pairs.inputs[rows.ravel()]).reshape(*rows.shape, -1)
        first = np.broadcast_to(np.arange(SHORTLIST) == 0, rows.shape)
        return PairBatch(single(inputs), single(first), legal)
    chances = None if pairs.counts is None else pairs.counts / pairs.total
    drawn, rows = np.unique(rng.choice(len(pairs), shape, p=chances), return_inverse=True)
    some = pairs[drawn]
    inputs, targets = single((scaling(some.inputs), some.targets))
    return PairBatch(inputs[rows], targets[rows], None if some.legal is None else some.legal[rows])


def drawn_distribution(pairs: Pairs) -> Distribution:
    """That of the batches which `draw_pairs` gives."""
    return AMONG_SHORTLIST if isinstance(pairs, ListPairs) else pairs.distribution


def cloning_loss(network: Network, batch: PairBatch, distribution: Distribution) -> Any:
    """−L, for each pair."""
    outputs = distribution.restricted(
        network(batch.inputs).reshape(batch.targets.shape), batch.legal
    )
    return -distribution.log_prob(outputs, batch.targets).mean()


def optimiser_state(parameters: Any) -> Any:
    zeros = jax.tree.map(np.zeros_like, parameters)
    return optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)


def adamw_step(parameters: Any, gradient: Any, state: Any, rate: Any) -> tuple[Any, Any]:
    direction, state = optax.scale_by_adam().update(gradient, state)
    direction, _ = optax.add_decayed_weights(WEIGHT_DECAY).update(direction, (), parameters)
    return optax.tree.add_scale(parameters, -rate, direction), state


@compiled
def _descend(state: Any, batches: PairBatch, distribution: Distribution, rate: Any) -> Any:
    def step(state: Any, batch: PairBatch) -> tuple[Any, None]:
        network, average, optimiser = state
        gradient = jax.grad(cloning_loss)(network, batch, distribution)
        network, optimiser = adamw_step(network, gradient, optimiser, rate)
        return (network, blend(average, network, AVERAGING), optimiser), None

    return jax.lax.scan(step, state, batches)[0]


def _trials(
    pairs: Pairs, scaling: Scaling, steps: int, rng: np.random.Generator
) -> dict[int, Floats]:
    """The held-out agreement after various numbers of steps."""
    checks = {int(chunks) for chunks in np.geomspace(2, steps // CHUNK, CHECKS).round()}
    trials = {chunks * CHUNK: np.zeros(0) for chunks in checks}
    for rows in held_out.folds(len(pairs)):
        start = new_network(pairs.inputs.shape[1], pairs.distribution.space.width, rng)
        fits, unseen = descend(start, pairs[~rows], scaling, LEARNING_RATE, rng), pairs[rows]
        for chunks, network in enumerate(islice(fits, max(checks)), 1):
            if chunks in checks:
                outputs = outputs_of(network, unseen, scaling)
                agreement = unseen.distribution.agreement(outputs, unseen.targets)
                trials[chunks * CHUNK] = np.append(trials[chunks * CHUNK], agreement)
        if len(trials[max(trials)]) >= ENOUGH_HELD_OUT:
            break
    return trials


def _rescaled(
    network: Network | NetworkModel, mean: Floats, scale: Floats, offsets: Floats, factors: Floats
) -> tuple[Floats, tuple[tuple[Floats, Floats], ...]]:
    """The parameters of x ↦ offsets + factors · network((x − mean) / scale)."""
    slopes = network.weights[:, :-1] / scale * factors[:, None]
    constants = network.weights[:, -1] * factors + offsets - slopes @ mean
    layers = [(weights.astype(float), biases.astype(float)) for weights, biases in network.layers]
    first = layers[0][0] / scale[:, None]
    layers[0] = first, layers[0][1] - mean @ first
    layers[-1] = layers[-1][0] * factors, layers[-1][1] * factors
    return np.column_stack([slopes, constants]), tuple(layers)

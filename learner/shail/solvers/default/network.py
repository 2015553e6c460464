"""The networks that `shail` may return, and the way back to them."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from shail.fitting.basis import standardisation
from shail.fitting.networks import Network, Scaling, descend
from shail.policies.models import NetworkModel
from shail.problem import Problem
from shail.solvers.default.admissible import Admissible
from shail_protocol.episodes import Floats

RATES = 1e-4, 3e-4, 1e-3, 3e-3
CHUNKS_A_RATE = 10
"""The way back is descent on −L, gentle at first, so as to lose little of what was learnt."""


def feasible_network(
    problem: Problem, model: NetworkModel, scaling: Scaling | None = None
) -> NetworkModel | None:
    """The first feasible network on the way from this one to the demonstrations, if any is."""
    baseline, pairs = problem.baseline, problem.baseline.examples
    reference = baseline.outputs(baseline.network.model)
    admissible = Admissible.of(pairs, baseline.floor(model), reference)
    scaling = scaling or Scaling(*standardisation(pairs.inputs))

    def descent(network: Network) -> Iterator[NetworkModel]:
        for rate in RATES:
            steps = descend(network, pairs, scaling, rate, problem.rng)
            for network in islice(steps, CHUNKS_A_RATE):
                yield scaling.model(network, pairs.distribution)

    for found in chain([model], descent(scaling.network(model, pairs.distribution))):
        if admissible.admits(outputs := baseline.outputs(found)):
            return scaled(found, admissible.sharpness(outputs))
    return None


def scaled[Model: (Network, NetworkModel)](model: Model, factors: Floats) -> Model:
    """With each output multiplied by its factor."""
    last: list[Any] = [
        (weights * factors, biases * factors) for weights, biases in model.layers[-1:]
    ]
    return type(model)(model.weights * factors[:, None], (*model.layers[:-1], *last))

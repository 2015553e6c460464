"""Cloning of each kind, and the choice among them that makes `il` a strong baseline."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from shail.common.blocks import by_blocks
from shail.common.seeds import generator
from shail.fitting import cloning
from shail.fitting.basis import MOST_CENTRES, Basis, fit_basis, require_room
from shail.fitting.held_out import CLEAR, FEWEST_PAIRS, lead
from shail.fitting.likelihood import Pairs
from shail.policies.models import LinearModel, NetworkModel, WeightedModel
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import LimitError

if TYPE_CHECKING:
    from shail.fitting.networks import NetworkFit

type Candidate = Floats | NetworkModel
"""What a solver proposes: weights in the problem's basis, or a network."""

TRIAL_CENTRES, TRIAL_PAIRS = 300, 5000
"""A kernel fit this small shows whether a full one is worth its time."""

NEAR_PERFECT = 0.99
"""With so much held-out agreement, a linear policy has no rival."""


class LinearFit(NamedTuple):
    basis: Basis
    pairs: Pairs
    """In that basis."""
    fits: cloning.Fits


@dataclass
class Baseline:
    examples: Pairs
    """The demonstrations, with a policy's inputs in the simulator's units."""
    linear: LinearFit
    slack: float
    seed: int
    kinds: tuple[str, ...] = ("linear",)
    """Those that a solver may return. The first is cloning's."""

    @cached_property
    def network(self) -> NetworkFit:
        from shail.fitting.networks import fit_network

        return fit_network(self.examples, generator(self.seed, "network"))

    @property
    def cloned(self) -> Candidate:
        return self.network.model if self.kinds[0] == "network" else self.linear.fits.cloned

    def model(self, candidate: Candidate) -> WeightedModel:
        """As it is deployed. A stack of weights gives a stack of them."""
        if isinstance(candidate, NetworkModel):
            return candidate
        basis, (offsets, factors) = self.linear.basis, self.examples.distribution.units
        weights = basis.fold(candidate) * factors[:, None]
        weights[..., -1] += offsets
        return LinearModel(basis.feature_map, weights)

    def outputs(self, candidate: Candidate) -> Any:
        """For the demonstrated states."""
        if not isinstance(candidate, NetworkModel):
            return self.linear.pairs.outputs(candidate)
        examples, distribution = self.examples, self.examples.distribution
        outputs = by_blocks(candidate, examples.inputs, len(candidate.layers[0][1]))
        return distribution.restricted(distribution.standardised(outputs), examples.legal)

    def log_likelihood(self, candidate: Candidate) -> float:
        return float(self.examples.log_likelihood_of(self.outputs(candidate)))

    def floor(self, candidate: Candidate) -> float:
        """A network's comes from its own cloning, and is never below the linear one."""
        if not isinstance(candidate, NetworkModel):
            return self.linear.fits.floor
        own = self.log_likelihood(self.network.model) - self.slack * self.examples.total
        return max(own, self.linear.fits.floor)


def fit_baseline(
    examples: Pairs,
    kind: str,
    features: str,
    reference: str,
    slack: float,
    seed: int,
    optional: Sequence[Integers] = (),
) -> Baseline:
    """For `auto`, cloning is of the simplest kind that held-out pairs do not clearly count against.

    A solver may then return that kind, or a network. Each `optional` group of inputs is left out
    of a plain linear policy, unless held-out pairs show that it helps.
    """

    def fit(pairs: Pairs, features: str, centres: int = MOST_CENTRES) -> LinearFit:
        (rows, columns), attributes = pairs.inputs.shape, pairs.attributes
        require_room(features, rows, columns, pairs.distribution.space.width, attributes)
        basis = fit_basis(features, pairs.inputs, generator(seed, "basis"), centres, attributes)
        return fit_in(basis, pairs)

    def fit_in(basis: Basis, pairs: Pairs) -> LinearFit:
        pairs = replace(pairs, inputs=basis(pairs.inputs))
        fits = cloning.fit(pairs, reference, slack)
        return LinearFit(basis, replace(pairs, distribution=fits.distribution), fits)

    linear = fit(examples, features)
    for inputs in optional if linear.basis.is_plain else ():
        simpler = fit_in(linear.basis.without(inputs), examples)
        if lead(linear.fits.agreement, simpler.fits.agreement) < 1:
            linear = simpler
    examples = replace(examples, distribution=linear.fits.distribution)
    baseline = Baseline(examples, linear, slack, seed)
    if kind != "auto":
        baseline.kinds = (kind,)
        return baseline
    baseline.kinds = "linear", "network"
    if not _leaves_room(linear):
        return baseline

    network = baseline.network.agreement
    with suppress(LimitError):
        # A kernel would need centres for every candidate, and those are too many.
        kernel = None if examples.attributes else fit(examples[:TRIAL_PAIRS], "rbf", TRIAL_CENTRES)
        if kernel and _is_promising(kernel.fits.agreement, linear.fits.agreement, network):
            kernel = kernel if len(examples) <= TRIAL_CENTRES else fit(examples, "rbf")
            baseline.examples = replace(examples, distribution=kernel.fits.distribution)
            baseline.linear = kernel
    if lead(network, baseline.linear.fits.agreement) > CLEAR:
        baseline.kinds = ("network",)
    return baseline


def _leaves_room(linear: LinearFit) -> bool:
    """Whether another kind could show itself to be better."""
    pairs, fits = linear.pairs, linear.fits
    if len(pairs) < FEWEST_PAIRS or fits.agreement.mean() >= NEAR_PERFECT:
        return False
    return bool(pairs.agreement(fits.cloned).mean() < 1)


def _is_promising(kernel: Floats, linear: Floats, network: Floats) -> bool:
    return lead(kernel, linear) > CLEAR and lead(network, kernel) < 2 * CLEAR

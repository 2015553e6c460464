"""L(θ): how well weights fit state-action pairs (Judah et al. 2014, section 3)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from shail.policies.distributions import Distribution
from shail.policies.gates import gated_codes, gated_legal
from shail_protocol.episodes import Actions, Flags, Floats, Integers

_FEW_PAIRS = 20_000

USUAL_SLACK = 0.01
"""The log-likelihood that a policy may give up, for each pair."""


@dataclass(frozen=True)
class Pairs:
    """`inputs` is φ(s), (n, inputs), and `actions` holds codes. `legal`, (n, choices), restricts
    the softmax. `counts` (n,) says how many equal pairs each row stands for.

    Weights are (outputs, inputs), or a stack of such.
    """

    distribution: Distribution
    inputs: Floats
    actions: Actions
    legal: Flags | None = None
    counts: Integers | None = None
    attributes: int = 0
    """How many of the inputs describe a candidate, before any basis is applied."""

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> Pairs:
        legal, counts = (None if part is None else part[rows] for part in (self.legal, self.counts))
        return Pairs(self.distribution, self.inputs[rows], self.actions[rows], legal, counts)

    @property
    def total(self) -> int:
        return len(self) if self.counts is None else int(self.counts.sum())

    @cached_property
    def targets(self) -> Floats:
        """The actions, encoded: (n, outputs)."""
        return np.asfortranarray(self.distribution.encode(self.actions))

    @property
    def rarities(self) -> Floats:
        """For each pair of a single choice, 1 over how many have its action."""
        return 1 / np.bincount(self.actions)[self.actions]

    def only(self, parts: list[int]) -> Pairs:
        """With one part of the actions that has choices, or with some of their numbers."""
        space, distribution = self.distribution.space, self.distribution.only(parts)
        gates, legal = self.distribution.gates, None
        actions = space.columns(gated_codes(self.actions, gates))[:, parts]
        if distribution.space.is_single_choice:
            actions = actions[:, 0].astype(np.int64)
            if self.legal is not None:
                legal = gated_legal(self.legal, gates)[:, space.choices[parts[0]]]
        return Pairs(distribution, self.inputs, actions, legal, self.counts)

    def merged(self) -> Pairs:
        """The distinct pairs with their counts, where that saves work.

        A million driving pairs hold only ten thousand different ones.
        """
        if len(self) <= _FEW_PAIRS:
            return self
        arrays = [self.inputs, self.actions.reshape(len(self), -1)]
        arrays += [] if self.legal is None else [self.legal]
        rows = zip(*(map(np.ndarray.tobytes, array) for array in arrays), strict=True)
        keys = np.fromiter(map(hash, rows), np.int64)
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if 2 * len(firsts) > len(self):
            return self
        order = np.argsort(firsts)  # That of the hashes differs from one process to the next.
        counts = np.bincount(groups, self.counts).astype(np.int64)
        return replace(self[firsts[order]], counts=counts[order])

    def products(self, weights: Floats) -> Floats:
        """θ · φ(s): (..., n, outputs). In memory the pairs come last, where NumPy is fastest."""
        flat = weights.reshape(-1, weights.shape[-1]) @ self.inputs.T
        return flat.reshape(*weights.shape[:-1], len(self.inputs)).mT

    def outputs(self, weights: Floats) -> Any:
        return self.distribution.restricted(self.products(weights), self.legal)

    def log_likelihood(self, weights: Floats) -> Any:
        return self.log_likelihood_of(self.outputs(weights))

    def log_likelihood_of(self, outputs: Floats) -> Any:
        return self.sum(self.distribution.log_prob(outputs, self.targets))

    def log_likelihood_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """The gradient is the demonstrated inputs minus those that the policy expects."""
        outputs = self.outputs(weights)
        scores = self._counted(self.distribution.score(outputs, self.targets).T)
        return float(self.log_likelihood_of(outputs)), scores @ self.inputs

    def agreement(self, weights: Floats) -> Floats:
        """For each pair, as `Distribution.agreement` gives it: (..., n)."""
        return self.distribution.agreement(self.outputs(weights), self.targets)

    def margins(self, weights: Floats) -> Floats:
        return self.distribution.margins(self.outputs(weights), self.targets)

    def by_pair(self, values: Floats) -> Floats:
        """From a value for each row of the inputs, their sum for each pair."""
        return values

    def by_row(self, values: Floats) -> Floats:
        """From a value for each pair, that value for each of its rows."""
        return values

    def sum(self, values: Any) -> Any:
        """Of a value for each pair: (..., n)."""
        return self._counted(values).sum(axis=-1)

    def mean(self, values: Any) -> Any:
        return self.sum(values) / self.total

    def _counted(self, values: Floats) -> Floats:
        return values if self.counts is None else values * self.counts

"""L(θ): how well log-linear weights fit state-action pairs (Judah et al. 2014, section 3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shail_protocol.episodes import Flags, Floats, Integers


@dataclass(frozen=True)
class Pairs:
    """`inputs` is φ(s), (n, inputs), and `actions` (n,) counts from 0. `legal`, (n, actions),
    restricts the softmax.

    Weights are (actions, inputs), or a stack of such. Results put pairs on the last axis,
    where NumPy is fastest.
    """

    inputs: Floats
    actions: Integers
    legal: Flags | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> "Pairs":
        legal = None if self.legal is None else self.legal[rows]
        return Pairs(self.inputs[rows], self.actions[rows], legal)

    def logits(self, weights: Floats) -> Floats:
        """(..., actions, n), with −∞ for an illegal action."""
        products = self.products(weights)
        return products if self.legal is None else np.where(self.legal.T, products, -np.inf)

    def products(self, weights: Floats) -> Floats:
        """θ_a · φ(s) for every action, legal or not: (..., actions, n)."""
        flat = weights.reshape(-1, weights.shape[-1]) @ self.inputs.T
        return flat.reshape(*weights.shape[:-1], len(self))

    def log_probabilities(self, weights: Floats) -> Floats:
        """log π(a|s) for every action: (..., actions, n)."""
        logits = self.logits(weights)
        logits -= logits.max(axis=-2, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=-2, keepdims=True))
        return logits

    def log_likelihood(self, weights: Floats) -> Any:
        return self.taken(self.log_probabilities(weights)).sum(axis=-1)

    def log_likelihood_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """The gradient is the demonstrated inputs minus those that the policy expects."""
        log_probabilities = self.log_probabilities(weights)
        surprise = -np.exp(log_probabilities)
        surprise[self.actions, np.arange(len(self))] += 1
        return float(self.taken(log_probabilities).sum()), surprise @ self.inputs

    def agreement(self, weights: Floats) -> Any:
        """Where the greedy policy takes the pair's action: (..., n)."""
        return self.logits(weights).argmax(axis=-2) == self.actions

    def margins(self, weights: Floats) -> Floats:
        """How far the logit of each pair's action lies above all the others: (..., n)."""
        logits = self.logits(weights)
        own = self.taken(logits)
        logits[..., self.actions, np.arange(len(self))] = -np.inf
        return np.asarray(own - logits.max(axis=-2))

    def accuracy(self, weights: Floats) -> Any:
        return self.agreement(weights).mean(axis=-1)

    def taken(self, values: Floats) -> Floats:
        """From a value for every action, (..., actions, n), to that of each pair's own."""
        return values[..., self.actions, np.arange(len(self))]

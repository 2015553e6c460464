"""L(θ): how well log-linear weights fit state-action pairs (Judah et al. 2014, section 3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shail_protocol.episodes import Flags, Floats, Integers

_FEW_PAIRS = 20_000


@dataclass(frozen=True)
class Pairs:
    """`inputs` is φ(s), (n, inputs), and `actions` (n,) counts from 0. `legal`, (n, actions),
    restricts the softmax. `counts` (n,) says how many equal pairs each row stands for.

    Weights are (actions, inputs), or a stack of such. Results put pairs on the last axis,
    where NumPy is fastest.
    """

    inputs: Floats
    actions: Integers
    legal: Flags | None = None
    counts: Integers | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, rows: Any) -> Pairs:
        legal, counts = (None if part is None else part[rows] for part in (self.legal, self.counts))
        return Pairs(self.inputs[rows], self.actions[rows], legal, counts)

    @classmethod
    def join(cls, parts: Sequence[Pairs]) -> Pairs:
        fields = zip(*((p.inputs, p.actions, p.legal, p.counts) for p in parts), strict=True)
        joined: list[Any] = [None if f[0] is None else np.concatenate(f) for f in fields]
        return cls(*joined)

    @property
    def total(self) -> int:
        return len(self) if self.counts is None else int(self.counts.sum())

    def merged(self) -> Pairs:
        """The distinct pairs with their counts, where that saves work.

        A million driving pairs hold only ten thousand different ones.
        """
        if len(self) <= _FEW_PAIRS:
            return self
        arrays = (self.inputs,) if self.legal is None else (self.inputs, self.legal)
        rows = zip(
            self.actions.tolist(), *(map(np.ndarray.tobytes, a) for a in arrays), strict=True
        )
        keys = np.fromiter(map(hash, rows), np.int64)
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        if 2 * len(firsts) > len(self):
            return self
        order = np.argsort(firsts)  # That of the hashes differs from one process to the next.
        counts = np.bincount(groups, self.counts).astype(np.int64)
        return replace(self[firsts[order]], counts=counts[order])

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
        return self._counted(self.taken(self.log_probabilities(weights))).sum(axis=-1)

    def log_likelihood_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        """The gradient is the demonstrated inputs minus those that the policy expects."""
        log_probabilities = self.log_probabilities(weights)
        surprise = self._counted(self.surprise(np.exp(log_probabilities)))
        return float(self._counted(self.taken(log_probabilities)).sum()), surprise @ self.inputs

    def surprise(self, probabilities: Floats) -> Floats:
        """1 for each pair's action and 0 for the others, less their probabilities: (actions, n)."""
        surprise = -probabilities
        surprise[self.actions, np.arange(len(self))] += 1
        return surprise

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
        return self.mean(self.agreement(weights))

    def mean(self, values: Any) -> Any:
        """Of a value for each pair: (..., n)."""
        return self._counted(values).sum(axis=-1) / self.total

    def taken(self, values: Floats) -> Floats:
        """From a value for every action, (..., actions, n), to that of each pair's own."""
        return values[..., self.actions, np.arange(len(self))]

    def _counted(self, values: Floats) -> Floats:
        return values if self.counts is None else values * self.counts

"""π(a|s) over lists of candidates: a softmax of their scores, within each list.

Nothing is padded. Outputs and encoded actions are (..., candidates, 1), one list after another,
and what belongs to a decision is (..., decisions).
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from shail.policies.distributions import ILLEGAL, Distribution
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Actions, Floats, Integers

ONE_SCORE = ActionSpace.of_choices(("score",))
"""How a scorer's outputs are laid out."""


class Listwise(NamedTuple):
    """As `Categorical`."""

    counts: Integers

    def totals(self, values: Any) -> Any:
        return self._reduced(np.add, values)

    def repeated(self, values: Any) -> Any:
        """A decision's value, for each of its candidates."""
        return np.repeat(values, self.counts, axis=-1)[..., None]

    def centred(self, values: Any) -> Any:
        """Less the mean of their list."""
        return values - self.repeated(self.totals(values) / self.counts)

    def log_probabilities(self, outputs: Any) -> Any:
        scores = outputs - self.repeated(self._reduced(np.maximum, outputs))
        return scores - self.repeated(np.log(self.totals(np.exp(scores))))

    def log_prob(self, outputs: Any, actions: Any) -> Any:
        return self.totals(self.log_probabilities(outputs) * actions)

    def mean(self, outputs: Any) -> Any:
        return np.exp(self.log_probabilities(outputs))

    def surest(self, outputs: Any) -> Any:
        return self._reduced(np.maximum, self.mean(outputs))

    def score(self, outputs: Floats, actions: Floats) -> Any:
        return actions - self.mean(outputs)

    def fisher_product(self, outputs: Floats, changes: Floats) -> Any:
        chances = self.mean(outputs)
        return chances * (changes - self.repeated(self.totals(chances * changes)))

    def kl(self, outputs: Any, others: Any) -> Any:
        gaps = self.log_probabilities(outputs) - self.log_probabilities(others)
        return self.totals(self.mean(outputs) * gaps)

    def margin(self, outputs: Floats, actions: Floats) -> Any:
        best_rival = self._reduced(np.maximum, outputs + 2 * ILLEGAL * actions)
        return self.totals(outputs * actions) - best_rival

    def agreement(self, outputs: Floats, actions: Floats) -> Any:
        """A tie is not right, since the order of the list would decide it."""
        return self.margin(outputs, actions) > 0

    def _reduced(self, operation: np.ufunc, values: Any) -> Any:
        return operation.reduceat(values[..., 0], self.counts.cumsum() - self.counts, axis=-1)


@dataclass(frozen=True)
class ListDistribution(Distribution):
    """Over particular lists, of which it knows the lengths. All their candidates are legal."""

    counts: Integers = field(kw_only=True)

    @classmethod
    def over(cls, counts: Integers) -> Self:
        return cls(ONE_SCORE, np.zeros(0), np.zeros(0), np.zeros(0), counts=counts)

    @property
    def choices(self) -> list[Any]:
        return [Listwise(self.counts)]

    def efforts(self, actions: Actions) -> Floats:
        return np.zeros(len(actions))

    def centred(self, weights: Any) -> Any:
        return weights

    def free_weights(self, weights: Floats) -> int:
        """All but the constant, which no candidate gains by."""
        return weights.size - 1

    def restricted(self, outputs: Any, legal: Any) -> Any:
        return outputs

    def margins(self, outputs: Floats, actions: Floats) -> Floats:
        return np.asarray(Listwise(self.counts).margin(outputs, actions))

"""Fit a small tree: grow a large one, then keep the leaves that save the costliest mistakes."""

from dataclasses import dataclass
from math import ceil, floor, log10
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.tree import DecisionTreeRegressor

from shail.policies.distributions import ILLEGAL, Distribution
from shail.policies.tree import Leaf, Node, Split, TreeModel
from shail_protocol.episodes import Flags, Floats, Integers

OVERGROWTH = 4
"""How many times the wanted leaves are grown, since a split may pay only after the next."""
ATTEMPTS = 4
"""Growth is greedy, so the later attempts each see a random part of the inputs at each split."""
LEAF_PRICE = 0.005
"""The share of a single leaf's cost that each further leaf must save."""
ROUNDING = 0.01
"""How far a threshold or a number may move to be a round one, in standard deviations."""
_SHARPNESSES = np.geomspace(0.25, 16, 13)
_PRIOR = 0.1
"""The pairs that each choice is credited with in every leaf, so that none is impossible."""


class Labels(NamedTuple):
    """States, and what to do in each."""

    inputs: Floats
    targets: Floats
    """The probability of each choice, and then the numbers in standard units."""
    legal: Flags
    weights: Floats

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: Integers) -> Self:
        return type(self)(
            self.inputs[rows], self.targets[rows], self.legal[rows], self.weights[rows]
        )

    def weighing(self, total: float) -> Self:
        return self._replace(weights=self.weights * (total / self.weights.sum()))


class _Pruning(NamedTuple):
    cost: float
    node: Node


@dataclass(frozen=True)
class TreeFitter:
    distribution: Distribution
    leaves: int
    sample: bool
    """Whether the tree will draw its choices, so that their probabilities must be right."""
    rng: np.random.Generator

    def fit(self, labels: Labels, thrift: float = 1) -> TreeModel:
        """`thrift` scales the price of a leaf."""
        # scikit-learn works in float32, which keeps ranks apart where it would merge timestamps.
        ranks = np.column_stack([np.unique_inverse(c).inverse_indices for c in labels.inputs.T])
        everything, spreads = np.arange(len(ranks)), labels.inputs.std(axis=0)
        price = thrift * LEAF_PRICE * self._leaf(labels, everything).cost + 1e-9

        def prunings(grown: DecisionTreeRegressor, at: int, rows: Integers) -> dict[int, _Pruning]:
            """The best subtree for each number of leaves."""
            tree, best = grown.tree_, {1: self._leaf(labels, rows)}
            if (column := int(tree.feature[at])) < 0:
                return best
            values, is_low = labels.inputs[rows, column], ranks[rows, column] <= tree.threshold[at]
            if is_low.all() or not is_low.any():
                return best
            cut = _threshold(values[is_low].max(), values[~is_low].min(), spreads[column], values)
            lows = prunings(grown, tree.children_left[at], rows[values <= cut])
            highs = prunings(grown, tree.children_right[at], rows[values > cut])
            for left, low in lows.items():
                for right, high in highs.items():
                    count, cost = left + right, low.cost + high.cost + price
                    if count <= self.leaves and cost < best.get(count, best[1]).cost:
                        best[count] = _Pruning(cost, Split(column, cut, low.node, high.node))
            return best

        found: list[_Pruning] = []
        for attempt in range(ATTEMPTS):
            grown = DecisionTreeRegressor(
                max_leaf_nodes=OVERGROWTH * self.leaves,
                max_features=ceil(ranks.shape[1] / 2) if attempt else None,
                random_state=int(self.rng.integers(2**32)),
            ).fit(ranks, labels.targets, labels.weights)
            found += prunings(grown, 0, everything).values()
        return TreeModel(min(found, key=lambda pruning: pruning.cost).node)

    def calibrated(self, tree: TreeModel, pairs: Labels) -> TreeModel:
        """A tree that acts alike, with each leaf as sure as the pairs in it warrant."""
        if self.sample:
            return tree
        reached = tree.leaf_of(pairs.inputs)
        places = {leaf: place for place, (leaf, _) in enumerate(tree.leaves)}

        def rebuilt(node: Node) -> Node:
            if isinstance(node, Split):
                return Split(node.input, node.threshold, rebuilt(node.low), rebuilt(node.high))
            outputs, here = node.outputs.copy(), reached == places[node]
            for span in self.distribution.space.choices.values() if here.any() else ():
                tried = log_softmax(np.outer(_SHARPNESSES, outputs[span]), axis=1)
                masked = log_softmax(
                    np.where(pairs.legal[here, None, span], tried, ILLEGAL), axis=2
                )
                fits = np.einsum("nc,ntc->t", pairs.targets[here, span], masked)
                outputs[span] = tried[(fits + _PRIOR * tried.sum(axis=1)).argmax()]
            return Leaf(outputs)

        return TreeModel(rebuilt(tree.root))

    def _leaf(self, labels: Labels, rows: Integers) -> _Pruning:
        """A wrong choice costs the probability that it gives up, and a number its distance."""
        space, targets, weights = (
            self.distribution.space,
            labels.targets[rows],
            labels.weights[rows],
        )
        outputs, costs = np.zeros(space.width), np.zeros(len(rows))
        for span in space.choices.values():
            wanted, legal = targets[:, span], labels.legal[rows, span]
            chances = _chances(wanted, legal, weights)
            outputs[span], allowed = np.log(chances), legal * chances
            if self.sample:
                costs += ((allowed / allowed.sum(axis=1, keepdims=True) - wanted) ** 2).sum(axis=1)
            else:
                costs += wanted.max(axis=1) - wanted[np.arange(len(rows)), allowed.argmax(axis=1)]
        if len(space.numbers):
            # A median is an amount that was really taken. A mean may lie between two habits.
            numbers, (centres, scales) = targets[:, space.logits :], self.distribution.units
            medians = np.quantile(numbers, 0.5, axis=0, weights=weights, method="inverted_cdf")
            costs += np.abs(numbers - medians).sum(axis=1)
            for at, median in enumerate(medians, space.logits):
                value, leeway = centres[at] + scales[at] * median, ROUNDING * scales[at]
                is_whole = space.is_whole[space.numbers[at - space.logits]]
                outputs[at] = (
                    round(value) if is_whole else _roundest(value - leeway, value + leeway)
                )
        return _Pruning(float(weights @ costs), Leaf(outputs))


def _chances(wanted: Floats, legal: Flags, weights: Floats) -> Floats:
    """Those that, renormalised over each state's legal choices, fit best (Hunter 2004, MM)."""
    wins = weights @ wanted + _PRIOR
    chances: Floats = wins / wins.sum()
    for _ in range(0 if legal.all() else 10):
        chances = wins / ((weights / (legal @ chances)) @ legal + _PRIOR * len(wins))
        chances /= chances.sum()
    return chances


def _threshold(below: float, above: float, spread: float, values: Floats) -> float:
    """A round number that parts these two neighbours, or nearly, and leaves neither side empty."""
    middle, leeway = (below + above) / 2, ROUNDING * spread
    if above - below == 1 and (values == np.round(values)).all():
        return float(below)
    leeway = max(leeway, (above - below) / 4)
    cut = _roundest(middle - leeway, middle + leeway)
    return cut if values.min() <= cut < values.max() else float(below)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits in this range."""
    middle = float(low + high) / 2
    if not low < high:
        return middle
    digits = -floor(log10(high - low))
    nearest = (round(middle, places) for places in range(digits - 1, digits + 2))
    return next((number for number in nearest if low <= number <= high), middle) + 0.0

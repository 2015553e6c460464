"""A decision tree: a model that people can read. It needs NumPy alone."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from shail.policies.feature_maps import Array
from shail_protocol.episodes import Integers


class Leaf(Struct, frozen=True, eq=False, tag="leaf", tag_field="kind"):
    outputs: Array
    """The log-probability of each choice, and then each number."""


class Split(Struct, frozen=True, eq=False, tag="split", tag_field="kind"):
    """States go to `low` where the input of this index is at most the threshold."""

    input: Annotated[int, Meta(ge=0, lt=2**31)]
    threshold: float
    low: Leaf | Split
    high: Leaf | Split


type Node = Leaf | Split
type Path = tuple[tuple[Split, bool], ...]
"""The splits from the root, each with whether the way is to its `high`."""


class Matrices(NamedTuple):
    """With t the flags inputs[columns] > thresholds, a state's leaf is the one for which
    t @ turns is `highs`. For every other it is less."""

    columns: Integers
    thresholds: Array
    turns: Array  # (splits, leaves)
    highs: Array
    outputs: Array  # (leaves, outputs)


class TreeModel(Struct, frozen=True, eq=False, dict=True, tag="tree", tag_field="kind"):
    root: Leaf | Split

    def __call__(self, inputs: Array) -> Array:
        outputs: Array = self.matrices.outputs.take(self.leaf_of(inputs), axis=0)
        return outputs

    def leaf_of(self, inputs: Array) -> Integers:
        """Each state's place among `leaves`."""
        columns, thresholds, turns, highs, _ = self.matrices
        return np.asarray(((inputs.take(columns, axis=-1) > thresholds) @ turns - highs).argmax(-1))

    @cached_property
    def leaves(self) -> list[tuple[Leaf, Path]]:
        """From the lowest to the highest."""
        return list(_leaves(self.root, ()))

    @cached_property
    def matrices(self) -> Matrices:
        splits = dict.fromkeys(split for _, path in self.leaves for split, _ in path)
        rows = {split: row for row, split in enumerate(splits)}
        turns = np.zeros((len(splits), len(self.leaves)))
        for at, (_, path) in enumerate(self.leaves):
            for split, is_high in path:
                turns[rows[split], at] = 1 if is_high else -1
        return Matrices(
            np.array([split.input for split in splits], np.int64),
            np.array([split.threshold for split in splits], np.float64),
            turns,
            turns.clip(0).sum(axis=0),
            np.array([leaf.outputs for leaf, _ in self.leaves], np.float64),
        )

    @property
    def kind(self) -> str:
        return "tree"

    @property
    def is_plain(self) -> bool:
        return False

    @property
    def layers(self) -> tuple[tuple[Array, Array], ...]:
        return ()

    @property
    def width(self) -> int:
        return int(max(self.matrices.outputs.shape))


def _leaves(node: Node, path: Path) -> Iterator[tuple[Leaf, Path]]:
    if isinstance(node, Leaf):
        yield node, path
    else:
        yield from _leaves(node.low, (*path, (node, False)))
        yield from _leaves(node.high, (*path, (node, True)))

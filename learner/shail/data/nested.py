"""From observations and actions as a simulator has them, such as dicts of arrays, to rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import ActionLayout, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.errors import ShailError, listing

type Keys = tuple[str, ...]
"""The keys and indices that lead to an array."""
type Leaf = tuple[Keys, int]
"""Where an array is, and how many values it holds for one step."""


def as_array(values: Any) -> NDArray[Any]:
    """`np.asarray`, except that numbers beside names stay numbers and do not become text."""
    array = np.asarray(values)
    return np.array(values, object) if array.dtype.kind == "U" else array


def side_by_side(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Joined along their last axis. Numbers beside names stay numbers."""
    has_text = any(array.dtype.kind in "OU" for array in arrays)
    return np.concatenate(arrays, axis=-1, dtype=object if has_text else None)


class Nesting:
    """The ways in which the values of one step, or of many, may be laid out.

    `names` and `aliases` are keys of single values. `leaves` is the simulator's own layout.
    """

    def __init__(
        self, what: str, names: Sequence[str], aliases: Sequence[str], leaves: Sequence[Leaf]
    ) -> None:
        self.what, self.names = what, names
        self._leaves = leaves if all(path for path, _ in leaves) else []
        by_name: list[Sequence[Leaf]] = [[((key,), 1) for key in keys] for keys in (names, aliases)]
        self._layouts = [layout for layout in (self._leaves, *by_name) if layout]

    @classmethod
    def of_features(cls, features: Sequence[Feature]) -> Nesting:
        leaves = [(path, len(list(same))) for path, same in groupby(f.path for f in features)]
        aliases = [feature.alias or feature.name for feature in features]
        return cls("features", [feature.name for feature in features], aliases, leaves)

    @classmethod
    def of_actions(cls, space: ActionSpace) -> Nesting:
        leaves = list(_action_leaves(space.native_layout))
        return cls("actions", space.names, numbered_names(space), leaves)

    def array(self, given: Any) -> NDArray[Any]:
        """One step's values as (d,), and many as (n, d). A plain array stays as it is."""
        if type(given) is np.ndarray and given.dtype.kind != "O":
            return given
        if _has_names(given):
            return self._gathered(given)
        if isinstance(given, tuple) and self._leaves and self._is_whole_tuple(given):
            return self._gathered(given)
        try:
            if self._holds_nested_steps(given):
                return np.concatenate([self.array(step).reshape(1, -1) for step in given], axis=0)
            return as_array(given)
        except ValueError:
            if isinstance(given, tuple):
                return np.array(list(_flattened(given)), object)
            raise ShailError(
                f"The rows of {self.what} differ in length. Give each: {listing(self.names)}."
            ) from None

    def pick[T](self, stored: Mapping[Keys, T]) -> list[tuple[T, int]] | None:
        """Of a file's arrays, those that hold the values, in order and each with its size."""
        spelt = {_spelling(keys): array for keys, array in stored.items()}
        for layout in self._layouts:
            if all(_spelling(keys) in spelt for keys, _ in layout):
                return [(stored.get(keys, spelt[_spelling(keys)]), n) for keys, n in layout]
        return None

    def require[T](self, stored: Mapping[Keys, T], source: object) -> list[tuple[T, int]]:
        """As `pick`. If no name says otherwise, the arrays go in their order, with a size of 0."""
        if found := self.pick(stored):
            return found
        ours = {_spelling(keys) for layout in self._layouts for keys, _ in layout}
        named = {name for name in map(_spelling, stored) if not re.fullmatch(r"[\d_]*", name)}
        has_keys = any(not key.isdecimal() for keys, _ in self._leaves for key in keys)
        if named and (has_keys or named & ours):
            raise ShailError(
                f"{source} has {self.what} under {listing(map('.'.join, stored))}, and the "
                f"simulator under {listing('.'.join(keys) for keys, _ in self._layouts[0])}. "
                "Use the environment that it was recorded in."
            )
        return [(array, 0) for array in stored.values()]

    def _is_whole_tuple(self, given: tuple[Any, ...]) -> bool:
        """Whether this is a Tuple space's value, and no flat row or series of steps."""
        first, last = self._leaves[0][0], self._leaves[-1][0]
        is_nested = isinstance(given[0], tuple | dict) if given else False
        return last[0] == str(len(given) - 1) and (len(first) > 1 or not is_nested)

    @staticmethod
    def _holds_nested_steps(given: Any) -> bool:
        if not isinstance(given, list | tuple | np.ndarray) or not len(given):
            return False
        if isinstance(given, tuple):
            return all(map(_has_names, given))
        step = given[0]
        return _has_names(step) or (isinstance(step, tuple) and not all(map(np.isscalar, step)))

    def _gathered(self, given: Any) -> NDArray[Any]:
        problems = []
        for layout in self._layouts:
            try:
                leaves = [(as_array(_at(given, path)), size) for path, size in layout]
                return _rows(leaves, are_columns=layout is not self._leaves)
            except (LookupError, TypeError, ValueError) as error:
                problems.append(f"lack {error}" if isinstance(error, KeyError) else "do not fit")
        keys = listing(f"{'.'.join(path)} ({size})" for path, size in self._leaves)
        own = f", or as the simulator has them, with so many values for each step: {keys}"
        raise ShailError(
            f"The {self.what} {problems[0]}. Give {listing(self.names)}, by name or as one list"
            f"{own if keys else ''}."
        )


def numbered_names(space: ActionSpace) -> list[str]:
    """What the parts of an action may be called in place of their own names."""
    count = len(space.parts)
    return ["action"] if count == 1 else [f"action{at}" for at in range(count)]


def _action_leaves(layout: ActionLayout, path: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if layout.kind == "ARRAY":
        yield path, layout.size
    for at, item in enumerate(layout.items):
        yield from _action_leaves(item, (*path, item.key if layout.kind == "DICT" else str(at)))


def _spelling(keys: Keys) -> str:
    return re.sub(r"[\s/.]", "_", "_".join(keys)).casefold()


def _has_names(given: Any) -> bool:
    """Whether this is a mapping, or a pandas object whose columns are not just numbered."""
    if not hasattr(given, "keys"):
        return False
    return not hasattr(given, "__array__") or str in map(type, given.keys())


def _at(node: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        is_index = isinstance(node, tuple | list) or (key.isdecimal() and key not in node)
        node = node[int(key) if is_index else key]
    return node


def _rows(leaves: list[tuple[NDArray[Any], int]], are_columns: bool) -> NDArray[Any]:
    """Arrays side by side, each with the number of values that it has for one step."""
    is_one_step = all(array.size == size for array, size in leaves)
    if is_one_step and not _is_batch_of_one([array for array, _ in leaves], are_columns):
        return np.concatenate([array.ravel() for array, _ in leaves], axis=0)
    return np.concatenate([array.reshape(len(array), size) for array, size in leaves], axis=1)


def _is_batch_of_one(arrays: list[NDArray[Any]], are_columns: bool) -> bool:
    """A simulator's array of shape (1,) is one step's, but such a column is a table's."""
    if not all(array.shape[:1] == (1,) for array in arrays):
        return False
    return are_columns or any(array.ndim > 1 for array in arrays)


def _flattened(parts: tuple[Any, ...]) -> Iterator[Any]:
    for part in parts:
        yield from _flattened(part) if isinstance(part, tuple) else np.ravel(part).tolist()

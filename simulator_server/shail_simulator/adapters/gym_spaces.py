"""Gymnasium's spaces as features and as the parts of an action."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from math import prod
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from shail_protocol.actions import ActionLayout, ActionPart, ActionSpace
from shail_protocol.environment import Feature
from shail_protocol.errors import LimitError, ShailError
from shail_simulator.adapters import action_parts
from shail_simulator.adapters.naming import Namer, numbered

MOST_INPUTS = 10_000
"""Features, with each category counted as one."""

type Path = tuple[Any, ...]
"""The keys and indices that lead into something nested."""


class Leaf(NamedTuple):
    """A space that holds no others."""

    space: Any
    path: Path
    stem: str
    """The keys of the Dicts around it, joined."""

    @property
    def is_numeric(self) -> bool:
        kinds = spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary
        return isinstance(self.space, kinds)

    @property
    def size(self) -> int:
        return prod(self.space.shape)


def leaves(space: Space[Any], path: Path = (), stem: str = "") -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*path, key), f"{stem}_{key}" if stem else str(key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*path, index), stem)
    else:
        yield Leaf(space, path, stem)


def features_of(space: Space[Any], namer: Namer) -> tuple[Feature, ...]:
    """obs0, obs1, ... in the order of the space. Inside a Dict, that is only their second name."""
    numeric = [leaf for leaf in leaves(space) if leaf.is_numeric]
    if not numeric:
        raise ShailError(
            f"Observations of the kind {type(space).__name__} hold no fixed list of numbers. "
            "Wrap the environment so that it gives a Box, a Discrete, or a Tuple or Dict of them."
        )
    if (inputs := sum(spaces.flatdim(leaf.space) for leaf in numeric)) > MOST_INPUTS:
        raise LimitError(
            f"The observations make {inputs:,} inputs, over the limit of {MOST_INPUTS:,}. "
            "Wrap the environment so that it gives fewer."
        )
    numbers = [(leaf, fields) for leaf in numeric for fields in feature_fields(leaf.space)]
    aliases = [namer.name(f"obs{index}", "") for index in range(len(numbers))]
    texts = numbered([leaf.stem for leaf, _ in numbers])
    features = []
    for (leaf, fields), alias, text in zip(numbers, aliases, texts, strict=True):
        if leaf.stem and text != alias:
            fields = fields | {"name": namer.name(text, "obs_"), "alias": alias}
        features.append(Feature(**{"name": alias, **fields}, path=tuple(map(str, leaf.path))))
    return tuple(features)


def left_out(space: Space[Any]) -> tuple[str, ...]:
    return tuple(".".join(map(str, leaf.path)) for leaf in leaves(space) if not leaf.is_numeric)


def flattener(space: Space[Any]) -> Callable[[Any], Any] | None:
    """What turns an observation into a row of features, or None if it already is one."""
    if not isinstance(space, spaces.Tuple | spaces.Dict):
        return None
    paths = [leaf.path for leaf in leaves(space) if leaf.is_numeric]
    if not paths:
        return lambda found: np.zeros(0)
    return lambda found: np.concatenate(
        [reduce(getitem, path, found) for path in paths], axis=None, dtype=np.float64
    )


def actions_of(space: Space[Any], namer: Namer) -> ActionSpace:
    found = list(leaves(space))
    for leaf in found:
        if not leaf.is_numeric:
            raise ShailError(
                f"Actions of the kind {type(leaf.space).__name__} are no fixed list of numbers. "
                "Wrap the environment so that it takes Box, Discrete, or a Tuple or Dict of them."
            )
    action_parts.require_few_parts(sum(leaf.size for leaf in found))
    names = namer.parts([leaf.stem for leaf in found for _ in range(leaf.size)])
    makers = [maker for leaf in found for maker in _part_makers(leaf.space)]
    parts = tuple(make(name) for make, name in zip(makers, names, strict=True))
    return ActionSpace(parts, None if isinstance(space, spaces.Discrete) else _layout(space))


def decoder(space: Space[Any], actions: ActionSpace) -> Callable[[Any], Any]:
    """What turns the codes of one action into the member of `space` that they stand for."""
    if actions.is_single_choice:
        return partial(getitem, actions.parts[0].values.tolist())
    if all(leaf.space.shape or isinstance(leaf.space, spaces.Discrete) for leaf in leaves(space)):
        return actions.native
    return lambda codes: _with_arrays(space, actions.native(codes))


def _with_arrays(space: Any, native: Any) -> Any:
    """A Box with no axes holds arrays, where a layout gives Python's numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _with_arrays(part, native[str(key)]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_with_arrays, space.spaces, native, strict=True))
    return native if isinstance(space, spaces.Discrete) else np.asarray(native, space.dtype)


def _layout(space: Any, key: str = "") -> ActionLayout:
    if isinstance(space, spaces.Dict):
        return ActionLayout("DICT", key, items=tuple(_layout(v, str(k)) for k, v in space.items()))
    if isinstance(space, spaces.Tuple):
        return ActionLayout("TUPLE", key, items=tuple(map(_layout, space.spaces)))
    return ActionLayout("ARRAY", key, tuple(map(int, space.shape)), space.dtype.name)


def _part_makers(space: Any) -> list[Callable[[str], ActionPart]]:
    """For each number of a leaf: what makes its part, given a name."""
    if isinstance(space, spaces.Box):
        make = partial(action_parts.quantity, dtype=np.dtype(space.dtype))
        return [partial(make, low=low, high=high) for low, high in _bounds(space)]
    return [partial(action_parts.numbered_choice, values=values) for values in _ranges(space)]


def feature_fields(space: Any) -> list[dict[str, Any]]:
    """For each number of a leaf: the keywords of its `Feature`."""
    if isinstance(space, spaces.Box):
        bound = partial(action_parts.bound, dtype=np.dtype(space.dtype))
        return [{"low": bound(low), "high": bound(high)} for low, high in _bounds(space)]
    if isinstance(space, spaces.MultiBinary):
        return [{"kind": "BINARY"}] * prod(space.shape)
    return [{"kind": "CATEGORICAL", "categories": tuple(map(str, r))} for r in _ranges(space)]


def _bounds(box: spaces.Box) -> Iterator[tuple[float, float]]:
    return zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True)


def _ranges(space: Any) -> list[range]:
    """In Python's integers, since the space's own type may not hold the end of a range."""
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * prod(space.shape)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    spans = zip(np.ravel(space.start).tolist(), np.ravel(counts).tolist(), strict=True)
    return [range(start, start + count) for start, count in spans]

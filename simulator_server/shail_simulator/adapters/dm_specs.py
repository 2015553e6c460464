"""A dm_env_rpc server's specs as actions, features and signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils

from shail_protocol.actions import ActionLayout, ActionPart, ActionSpace
from shail_protocol.environment import Feature, Signal
from shail_protocol.errors import LimitError, ShailError, UnknownNameError, listing
from shail_simulator.adapters.action_parts import numbered_choice, quantity, require_few_parts
from shail_simulator.adapters.naming import TERMINATED_SIGNAL, Namer

MOST_CHOICES = 1000
"""An integer with more values than this is a whole quantity."""
MOST_FEATURES = 10_000


@dataclass(frozen=True)
class Layout:
    """Which of the server's actions and observations shail uses.

    Each is known by the server's name for it, since its uid may differ from world to world.
    """

    action_specs: tuple[Any, ...]
    actions: ActionSpace
    features: tuple[Feature, ...]
    feature_sources: list[str]
    signal_sources: dict[str, str]

    @property
    def signals(self) -> tuple[Signal, ...]:
        observed = (Signal(name, "an observation") for name in self.signal_sources)
        return *observed, TERMINATED_SIGNAL

    def pack_action(self, codes: Any) -> dict[str, Any]:
        native = self.actions.native(np.asarray(codes))
        values = native.values() if len(self.action_specs) > 1 else [native]
        return {
            spec.name: tensor_utils.pack_tensor(np.reshape(value, spec.shape), spec.dtype)
            for spec, value in zip(self.action_specs, values, strict=True)
        }


def lay_out(specs: Any, options: Mapping[str, str]) -> Layout:
    """The chosen observations become features, and any other single number becomes a signal."""
    usable = _numeric(specs.observations)
    chosen = _choose_features(usable, options.get("features"))
    sizes = {name: prod(spec.shape) for name, spec in usable.items()}
    if (count := sum(sizes[name] for name in chosen)) > MOST_FEATURES:
        raise LimitError(
            f"The observations make {count:,} features, over the limit of {MOST_FEATURES:,}. "
            f"Choose with --env-option features=NAME,... from: {listing(usable)}."
        )
    namer = Namer()
    signals = {
        namer.name(name, "obs_"): name for name in usable if name not in chosen and sizes[name] == 1
    }
    features = [
        Feature(
            namer.name(f"{name}_{index}" if sizes[name] > 1 else name, "obs_"),
            "BINARY" if usable[name].dtype == dm.BOOL else "REAL",
        )
        for name in chosen
        for index in range(sizes[name])
    ]
    sent = _choose_actions(specs.actions, options.get("action"))
    return Layout(sent, _action_space(sent, namer), tuple(features), chosen, signals)


def _numeric(specs: Mapping[int, Any]) -> dict[str, Any]:
    """The specs of numbers with a fixed shape, by their names."""
    return {
        spec.name: spec
        for _, spec in sorted(specs.items())
        if spec.dtype not in (dm.STRING, dm.PROTO) and min(spec.shape, default=1) > 0
    }


def _choose_actions(specs: Mapping[int, Any], wanted: str | None) -> tuple[Any, ...]:
    if not (usable := _numeric(specs)):
        raise ShailError(
            f"None of the server's actions ({listing(spec.name for spec in specs.values())}) is "
            "made of numbers. Give it one that is, with a fixed shape."
        )
    return tuple(usable[name] for name in (_among(usable, wanted, "action") if wanted else usable))


def _choose_features(usable: Mapping[str, Any], wanted: str | None) -> list[str]:
    if wanted is None:
        return [name for name in usable if name not in ("reward", "discount")]
    return _among(usable, wanted, "observation")


def _among(usable: Mapping[str, Any], wanted: str, kind: str) -> list[str]:
    """The names that an option lists."""
    names = list(dict.fromkeys(name.strip() for name in wanted.split(",")))
    for name in names:
        if name not in usable:
            raise UnknownNameError.among(kind, name, usable)
    return names


def _action_space(specs: tuple[Any, ...], namer: Namer) -> ActionSpace:
    """Several actions make a dict, by the server's names."""
    require_few_parts(sum(prod(spec.shape) for spec in specs))
    numbers = [(spec, low, high) for spec in specs for low, high in _bounds(spec)]
    names = namer.parts([spec.name if len(specs) > 1 else "" for spec, *_ in numbers])
    parts = tuple(_part(name, *number) for name, number in zip(names, numbers, strict=True))
    if (plain := ActionSpace(parts)).is_single_choice:
        return plain
    items = tuple(ActionLayout("ARRAY", s.name, tuple(s.shape), _dtype(s).name) for s in specs)
    return ActionSpace(parts, ActionLayout("DICT", items=items) if len(items) > 1 else items[0])


def _part(name: str, spec: Any, low: Any, high: Any) -> ActionPart:
    if _dtype(spec).kind in "iu" and high - low < MOST_CHOICES:
        return numbered_choice(name, range(low, high + 1))
    return quantity(name, _dtype(spec), low, high)


def _bounds(spec: Any) -> list[tuple[Any, Any]]:
    """Of each number."""
    low, high = (0, 1) if spec.dtype == dm.BOOL else _min_and_max(spec)
    sides = (np.broadcast_to(side, spec.shape).ravel().tolist() for side in (low, high))
    return list(zip(*sides, strict=True))


def _min_and_max(spec: Any) -> tuple[Any, Any]:
    bounds = tensor_spec_utils.bounds(spec)
    return bounds.min, bounds.max


def _dtype(spec: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = tensor_utils.data_type_to_np_type(spec.dtype)
    return dtype

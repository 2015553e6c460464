"""A dm_env_rpc server's specs as actions, features and signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import tensor_spec_utils, tensor_utils

from shail_protocol.environment import Feature, Signal
from shail_protocol.errors import LimitError, ShailError, UnknownNameError, listing
from shail_simulator.adapters.naming import TERMINATED_SIGNAL, Namer

MOST_ACTIONS = 1000
MOST_FEATURES = 10_000


@dataclass(frozen=True)
class Layout:
    """Which of the server's actions and observations shail uses, each known by its uid."""

    action_uid: int
    action_spec: Any
    actions: range
    features: tuple[Feature, ...]
    feature_uids: list[int]
    signal_uids: dict[str, int]

    @property
    def signals(self) -> tuple[Signal, ...]:
        observed = (Signal(name, "an observation") for name in self.signal_uids)
        return *observed, TERMINATED_SIGNAL

    def pack_action(self, index: int) -> dict[int, Any]:
        value = np.full(self.action_spec.shape, self.actions[index])
        return {self.action_uid: tensor_utils.pack_tensor(value, self.action_spec.dtype)}


def lay_out(specs: Any, options: Mapping[str, str]) -> Layout:
    """The chosen observations become features, and any other single number becomes a signal."""
    action_uid = _choose_action(specs.actions, options.get("action"))
    action_spec = specs.actions[action_uid]
    usable = {
        spec.name: uid
        for uid, spec in sorted(specs.observations.items())
        if spec.dtype not in (dm.STRING, dm.PROTO) and min(spec.shape, default=1) > 0
    }
    chosen = _choose_features(usable, options.get("features"))
    sizes = {name: prod(specs.observations[uid].shape) for name, uid in usable.items()}
    if (count := sum(sizes[name] for name in chosen)) > MOST_FEATURES:
        raise LimitError(
            f"The observations make {count:,} features, over the limit of {MOST_FEATURES:,}. "
            f"Choose with --env-option features=NAME,... from: {listing(usable)}."
        )
    namer = Namer("obs_")
    signals = {
        namer.name(name): uid
        for name, uid in usable.items()
        if name not in chosen and sizes[name] == 1
    }
    features = [
        Feature(
            namer.name(f"{name}_{index}" if sizes[name] > 1 else name),
            "BINARY" if specs.observations[usable[name]].dtype == dm.BOOL else "REAL",
        )
        for name in chosen
        for index in range(sizes[name])
    ]
    uids = [usable[name] for name in chosen]
    return Layout(action_uid, action_spec, _values(action_spec), tuple(features), uids, signals)


def _choose_action(specs: Mapping[int, Any], wanted: str | None) -> int:
    discrete = {spec.name: uid for uid, spec in sorted(specs.items()) if _values(spec)}
    if not discrete:
        raise ShailError(
            f"None of the server's actions ({listing(spec.name for spec in specs.values())}) is "
            f"discrete. Give it a single integer with bounds, and 2 to {MOST_ACTIONS} values."
        )
    if wanted is None and len(specs) > 1:
        raise ShailError(
            "The server has several actions, and shail sends one. "
            f"Choose with --env-option action=NAME from: {listing(discrete)}."
        )
    if wanted is not None and wanted not in discrete:
        raise UnknownNameError.among("discrete action", wanted, discrete)
    return discrete[next(iter(discrete)) if wanted is None else wanted]


def _choose_features(usable: Mapping[str, int], wanted: str | None) -> list[str]:
    if wanted is None:
        return [name for name in usable if name not in ("reward", "discount")]
    names = list(dict.fromkeys(name.strip() for name in wanted.split(",")))
    for name in names:
        if name not in usable:
            raise UnknownNameError.among("observation", name, usable)
    return names


def _values(spec: Any) -> range:
    """What a discrete action can be. Any other gives an empty range."""
    if spec.dtype == dm.PROTO or any(size != 1 for size in spec.shape):
        return range(0)
    kind = tensor_utils.data_type_to_np_type(spec.dtype).kind
    if kind not in "iu":
        return range(2 if kind == "b" else 0)
    bounds = tensor_spec_utils.bounds(spec)
    low, high = bounds.min.item(), bounds.max.item()
    return range(low, high + 1) if 0 < high - low < MOST_ACTIONS else range(0)

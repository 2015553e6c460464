"""Gymnasium environments whose observation has a row for each action, under `candidates`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from msgspec.structs import replace

from shail_protocol.environment import Feature
from shail_protocol.episodes import Flags, Floats
from shail_protocol.masks import MASK_KEYS
from shail_simulator.adapters import gym_spaces
from shail_simulator.adapters.action_parts import require_sound_list
from shail_simulator.adapters.naming import Namer

KEY = "candidates"


def has_candidates(observations: Space[Any], actions: Space[Any]) -> bool:
    """As a Box (actions, attributes), or a Dict with an array (actions,) for each attribute."""
    is_index = isinstance(actions, spaces.Discrete) and actions.start == 0
    if not (is_index and isinstance(observations, spaces.Dict) and KEY in observations.spaces):
        return False
    rows, leaves = spaces.flatdim(actions), list(gym_spaces.leaves(observations[KEY]))
    if isinstance(box := observations[KEY], spaces.Box):
        return len(box.shape) == 2 and box.shape[0] == rows
    return all(leaf.stem and leaf.is_numeric and leaf.space.shape == (rows,) for leaf in leaves)


class GymCandidates:
    def __init__(self, observations: Any, actions: Any) -> None:
        require_sound_list(int(actions.n))
        self._rows, self._space = int(actions.n), observations[KEY]
        self._flatten = gym_spaces.flattener(self._space)
        rest = {key: part for key, part in observations.items() if key not in (KEY, *MASK_KEYS)}
        self.state_space = spaces.Dict(list(rest.items()))
        """What is left of the observations, to give the features."""

    def attributes(self, namer: Namer) -> tuple[Feature, ...]:
        """Named by their keys, or else attribute0, attribute1, …"""
        if isinstance(self._space, spaces.Box):
            count = self._space.shape[1]
            return tuple(Feature(namer.name(f"attribute{at}", "_")) for at in range(count))
        found = []
        for leaf in gym_spaces.leaves(self._space):
            first = Feature(leaf.stem, **gym_spaces.feature_fields(leaf.space)[0])
            found.append(replace(first, name=namer.name(leaf.stem, "obs_"), low=None, high=None))
        return tuple(found)

    def read(self, observation: Any, legal: Flags) -> Floats:
        """As many rows as `legal` has flags, with 0 in those of illegal actions."""
        table = observation[KEY]
        if self._flatten:
            table = self._flatten(table).reshape(-1, self._rows).T
        return np.where(legal[:, None], np.asarray(table, np.float64)[: len(legal)], 0)

    @staticmethod
    def trimmed(legal: Flags) -> Flags:
        """Up to the last legal action."""
        return legal[: np.flatnonzero(legal).max(initial=0) + 1]

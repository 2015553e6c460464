"""The legal actions of a Gymnasium environment, wherever it keeps them.

The server finds them here, and so does the learner when it records a teacher in its own process.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail_protocol.actions import ActionSpace
from shail_protocol.errors import UserCodeError

MASK_KEYS = (
    "action_mask",
    "action_masks",
    "legal_action_mask",
    "legal_actions_mask",
    "valid_action_mask",
    "avail_actions",
)
LIST_KEYS = ("legal_actions", "valid_actions")
"""These may hold the actions themselves."""


class MaskFinder:
    def __init__(self, env: Any, actions: ActionSpace) -> None:
        self._env, self._actions = env, actions
        self._has_method = env.has_wrapper_attr("action_masks")

    def find(self, observation: Any, info: Any, is_over: bool) -> NDArray[np.bool_] | None:
        """A flag for each choice of each part, or None where the environment gives none."""
        if not (count := self._actions.logits):
            return None
        for name, found in self._candidates(observation, info, is_over):
            flags = _flat(found, self._env.action_space)
            if name in LIST_KEYS and self._actions.is_single_choice and _is_list(flags, count):
                flags = np.isin(self._actions.parts[0].values, flags)
            if flags.dtype.kind in "biuf" and len(flags) == count:
                return flags.astype(bool)
            # Under a wrapper that changes the actions, it speaks of other actions than ours.
            if name in MASK_KEYS and self._env.action_space == self._env.unwrapped.action_space:
                raise UserCodeError(
                    f"The environment's {name} holds {len(flags)} values of type {flags.dtype}. "
                    f"Give a flag for each of its {count} choices."
                )
        return None

    def _candidates(self, observation: Any, info: Any, is_over: bool) -> Iterator[tuple[str, Any]]:
        for holder in info, observation:
            if isinstance(holder, Mapping):
                keys = (key for key in (*MASK_KEYS, *LIST_KEYS) if holder.get(key) is not None)
                yield from ((key, holder[key]) for key in keys)
        if self._has_method and not is_over:
            found = self._env.get_wrapper_attr("action_masks")
            if (found := found() if callable(found) else found) is not None:
                yield "action_masks", found


def _flat(mask: Any, space: Any = None) -> NDArray[Any]:
    """From one row, or from a mask for each part as `Space.sample` takes them."""
    if type(mask) is np.ndarray:  # The usual case, which is met at every step.
        return mask.ravel()
    if isinstance(mask, Mapping) and isinstance(space, Mapping):
        parts = [(mask.get(key), part) for key, part in space.items()]
    elif isinstance(mask, tuple | list) and not all(map(np.isscalar, mask)):
        inner = space if isinstance(space, Sequence) else [None] * len(mask)
        parts = list(zip(mask, inner, strict=False))
    else:
        return np.ravel(list(mask) if isinstance(mask, set | frozenset) else mask)
    return np.concatenate([_flat(*part) for part in parts if part[0] is not None] or [np.empty(0)])


def _is_list(values: NDArray[Any], count: int) -> bool:
    """As opposed to flags. [0, 1] could be either, and counts as both actions."""
    if values.dtype.kind not in "iuf":
        return False
    distinct = set(values.tolist())
    return len(values) != count or len(distinct) == count or not distinct <= {0, 1}

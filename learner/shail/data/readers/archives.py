"""NumPy's `.npz` files, with the keys that other tools use. Nothing is unpickled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, HasEnvironment, as_rows, number_episodes
from shail.data.origins import Origins
from shail.data.readers.columns import END_FLAGS, EPISODE_LABELS, START_FLAGS
from shail.data.readers.episodes import (
    Episode,
    episodes_from_flags,
    from_episodes,
)
from shail.data.readers.limits import decoding, no_steps, require_within_limits
from shail.data.vocabulary import FLAG
from shail_protocol.episodes import Flags, Integers
from shail_protocol.errors import ShailError, listing

OBSERVATIONS = ("obs", "observations", "features", "states")
ACTIONS = ("actions", "acts", "action")
MASKS = ("legal", "action_mask", "action_masks")


def read_npz(path: Path, sim: HasEnvironment) -> Demonstrations:
    if not path.stat().st_size:
        raise no_steps(path)
    with decoding(path, "an .npz file"), ZipFile(path) as file:
        archive = _Archive(path, file)
        observations, actions = archive.require(OBSERVATIONS), archive.require(ACTIONS)
        legal = archive.get(MASKS)
        if not actions.size:
            raise no_steps(path)
        require_within_limits(path, actions.size, observations.size)
        if actions.ndim > 1 and actions.shape[1] > 1 and _is_stacked(observations, actions, sim):
            masks = [None] * len(actions) if legal is None else legal
            stack = enumerate(zip(observations, actions, masks, strict=True))
            return from_episodes(path, (Episode(str(n), *arrays) for n, arrays in stack), sim)
        episodes = archive.episodes(len(actions))

    def before_actions(name: str, states: NDArray[Any]) -> NDArray[Any]:
        steps, count = len(episodes), episodes[-1] + 1
        if len(states) not in (steps, steps + count):
            raise ShailError(
                f"{path} has {len(states)} {name} for {steps} actions in "
                f"{f'{count} episodes' if count > 1 else 'episode 0'}. Give {steps}, or "
                f"{steps + count} with each episode's final one, and mark episodes with "
                "episode_starts."
            )
        return as_rows(states if len(states) == steps else states[np.arange(steps) + episodes])

    return Demonstrations(
        before_actions("observations", observations),
        actions,
        episodes,
        legal=None if legal is None else before_actions("action masks", legal),
        sim=sim,
        origins=Origins.within(f"{path}, index", np.arange(len(actions))),
    )


def _is_stacked(observations: NDArray[Any], actions: NDArray[Any], sim: HasEnvironment) -> bool:
    """Whether the first axis counts episodes of equal length."""
    least_axes = 2 if len(sim.environment.features) == 1 else 3
    return observations.ndim >= least_axes and len(observations) == len(actions)


class _Archive:
    """Reads only the arrays that are asked for, so others may hold anything."""

    def __init__(self, path: Path, file: ZipFile) -> None:
        self.path, self._file = path, file
        self._members = {m.filename.removesuffix(".npy").lower(): m for m in file.infolist()}

    def get(self, keys: Sequence[str]) -> NDArray[Any] | None:
        """The array under the first of these keys that there is."""
        if not (key := self._first_of(keys)):
            return None
        require_within_limits(self.path, size=self._members[key].file_size)
        with self._file.open(self._members[key]) as member:
            try:
                return np.atleast_1d(np.lib.format.read_array(member, allow_pickle=False))
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise ShailError(
                    f"In {self.path}, {key} holds pickled objects, which are never read. Join the "
                    "episodes with numpy.concatenate, and mark them with episode_starts."
                ) from None

    def require(self, keys: Sequence[str]) -> NDArray[Any]:
        if (array := self.get(keys)) is None:
            raise ShailError(
                f"{self.path} has the keys: {listing(self._members) or 'none'}. Expected are one "
                f"of {listing(OBSERVATIONS)}, and one of {listing(ACTIONS)}. Rename the arrays."
            )
        return array

    def episodes(self, steps: int) -> Integers:
        """Each step's episode."""
        if key := self._first_of(EPISODE_LABELS):
            return number_episodes(self._for_each_step(key, steps))
        if {"acts", "indices", "terminal"} <= self._members.keys():  # As imitation wrote them.
            return np.searchsorted(self.require(["indices"]), np.arange(steps), side="right")
        return episodes_from_flags(self._flags(START_FLAGS, steps), self._flags(END_FLAGS, steps))

    def _first_of(self, keys: Sequence[str]) -> str | None:
        return next((key for key in keys if key in self._members), None)

    def _flags(self, keys: Sequence[str], steps: int) -> Flags:
        def flags(key: str) -> Flags:
            values = self._for_each_step(key, steps)
            return FLAG.numbers(values, lambda at: f"{self.path}, {key}[{at}]").astype(bool)

        found = [flags(key) for key in keys if key in self._members]
        return np.asarray(np.any([np.zeros(steps, bool), *found], axis=0))

    def _for_each_step(self, key: str, steps: int) -> NDArray[Any]:
        array = self.require([key])
        if array.size != steps:
            raise ShailError(
                f"In {self.path}, {key} has {array.size} values for {steps} actions. "
                "Give one for each action."
            )
        return array.ravel()

"""NumPy's `.npz` files, with the keys that other tools use. Nothing is unpickled."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, HasEnvironment, as_rows
from shail.data.nested import Keys, Nesting, side_by_side
from shail.data.one_hot import Column, from_one_hot
from shail.data.origins import Origins
from shail.data.readers.columns import (
    ACTIONS,
    END_FLAGS,
    EPISODE_LABELS,
    MASKS,
    OBSERVATIONS,
    START_FLAGS,
    final_flag,
)
from shail.data.readers.episodes import Marks, tell_of_final_states
from shail.data.readers.limits import decoding, no_steps, require_within_limits
from shail.data.readers.stacks import Stack
from shail.data.vocabulary import FLAG
from shail_protocol.episodes import Flags
from shail_protocol.errors import ShailError, listing


def read_npz(path: Path, sim: HasEnvironment, note: Callable[[str], None]) -> Demonstrations:
    if not path.stat().st_size:
        raise no_steps(path)
    environment = sim.environment
    with decoding(path, "an .npz file"), ZipFile(path) as file:
        archive = _Archive(path, file)
        features, space = environment.features, environment.action_space
        states = archive.values(OBSERVATIONS, Nesting.of_features(features), features)
        # Beside stacked states, (episodes, steps) may look one-hot by chance.
        stacked = states.shape[:2] if states.ndim == 3 else None
        actions = archive.values(
            ("actions", *ACTIONS), Nesting.of_actions(space), space.parts, stacked
        )
        legal = archive.get(MASKS)
        if not actions.size:
            raise no_steps(path)
        is_stacked = states.ndim == actions.ndim == 3
        steps = actions.shape[: 2 if is_stacked else 1]
        require_within_limits(path, prod(steps), states.size)
        marks = archive.marks(steps)

    if is_stacked:
        stack = Stack(path, states, actions, marks)
        if stack.is_time_first:
            note(f"{path} is read as {steps[0]:,} steps of {steps[1]:,} environments.")
        states, actions = stack.flat(states, "observations"), stack.flat(actions, "actions")
        legal = None if legal is None else stack.flat(legal, "action masks")
        marks, origins = stack.marks(), stack.origins()
    else:
        origins = Origins.within(f"{path}, index", np.arange(len(actions)))
    episodes = marks.episodes()
    # Where the final states have rows of their own, every action is a real one.
    rows = np.flatnonzero(~marks.final | (len(states) > len(actions)))
    tell_of_final_states(path, len(actions) - len(rows), note)

    def before_actions(name: str, array: NDArray[Any]) -> NDArray[Any]:
        steps, count = len(episodes), episodes[-1] + 1
        if len(array) not in (steps, steps + count):
            raise ShailError(
                f"{path} has {len(array)} {name} for {steps} actions in "
                f"{f'{count} episodes' if count > 1 else 'episode 0'}. Give {steps}, or "
                f"{steps + count} with each episode's final one, and mark episodes with "
                "episode_starts."
            )
        if len(array) > len(rows):
            array = array[rows if len(array) == steps else rows + episodes[rows]]
        return as_rows(array)

    if not len(rows):
        raise no_steps(path)
    return Demonstrations(
        before_actions("observations", states),
        before_actions("actions", actions),
        episodes[rows],
        legal=None if legal is None else before_actions("action masks", legal),
        sim=sim,
        origins=origins[rows],
    )


def _by_step(array: NDArray[Any], size: int) -> NDArray[Any]:
    """(steps, size), or with two leading axes if the shape says so. Else one row for each entry."""
    if prod(array.shape[1:]) != size and array.ndim > 1 and prod(array.shape[2:]) == size:
        return array.reshape(*array.shape[:2], size)
    return as_rows(array)


class _Archive:
    """Reads only the arrays that are asked for, so others may hold anything."""

    def __init__(self, path: Path, file: ZipFile) -> None:
        self.path, self._file = path, file
        self._members = {m.filename.removesuffix(".npy").lower(): m for m in file.infolist()}

    def get(self, keys: Sequence[str]) -> NDArray[Any] | None:
        """The array under the first of these keys that there is."""
        return self._read(key) if (key := self._first_of(keys)) else None

    def values(
        self,
        keys: Sequence[str],
        nesting: Nesting,
        columns: Sequence[Column],
        steps: tuple[int, ...] | None = None,
    ) -> NDArray[Any]:
        """From one array, its named fields, or an array for each name, such as `obs/goal`."""
        prefix = re.compile(f"^({'|'.join(keys)})[/._]")
        named: dict[Keys, str] = {(key,): key for key in self._members}
        named |= {(prefix.sub("", key),): key for key in self._members if prefix.match(key)}
        if found := nesting.pick(named):
            leaves = [_by_step(self._read(key), size) for key, size in found]
        elif (array := self.get(keys)) is None:
            raise ShailError(
                f"{self.path} has the keys: {listing(self._members) or 'none'}. Expected for the "
                f"{nesting.what} is one of {listing(dict.fromkeys(keys))}, or an array for each "
                f"of {listing(nesting.names)}. Rename the arrays."
            )
        elif fields := array.dtype.names:
            found = nesting.require({(name,): name for name in fields}, self.path)
            leaves = [_by_step(array[name], size) for name, size in found]
        else:
            if array.ndim > 1 and array.shape != steps:
                array = from_one_hot(array, columns)
            return _by_step(array, len(nesting.names))
        if len({leaf.shape[:-1] for leaf in leaves}) > 1:
            shapes = listing(f"{k} {a.shape}" for (k, _), a in zip(found, leaves, strict=True))
            raise ShailError(f"In {self.path}, {shapes} differ in their steps. Make them equal.")
        return side_by_side(leaves)

    def marks(self, steps: tuple[int, ...]) -> Marks:
        """`steps` is the shape of the actions, without the axis of their parts."""
        final = self._flags([final_flag(self._members)], steps)
        if key := self._first_of(self._of_steps(EPISODE_LABELS, steps)):
            return Marks(np.zeros(steps, bool), final, final, self._for_each_step(key, steps))
        if {"acts", "indices", "terminal"} <= self._members.keys():  # As imitation wrote them.
            starts = np.isin(np.arange(prod(steps)), self._read("indices")).reshape(steps)
            return Marks(starts, final, final)
        return Marks(self._flags(START_FLAGS, steps), self._flags(END_FLAGS, steps), final)

    def _read(self, key: str) -> NDArray[Any]:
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

    def _first_of(self, keys: Sequence[str]) -> str | None:
        return next((key for key in keys if key in self._members), None)

    def _of_steps(self, keys: Sequence[str], steps: tuple[int, ...]) -> list[str]:
        """Those that there are, except any with just one value for each stacked episode."""
        found = [key for key in keys if key in self._members]
        return [key for key in found if len(steps) == 1 or self._read(key).size != steps[0]]

    def _flags(self, keys: Sequence[str], steps: tuple[int, ...]) -> Flags:
        found = np.zeros(steps, bool)
        for key in self._of_steps(keys, steps):
            values = self._for_each_step(key, steps).ravel()
            flags = FLAG.numbers(values, partial("{}, {}[{}]".format, self.path, key))
            found |= flags.reshape(steps) != 0
        return found

    def _for_each_step(self, key: str, steps: tuple[int, ...]) -> NDArray[Any]:
        array = self._read(key)
        if array.ndim > 1 and len(steps) > 1 and array.shape[:2] > steps:
            array = array[: steps[0], : steps[1]]  # The final states have theirs too.
        if array.size != prod(steps):
            raise ShailError(
                f"In {self.path}, {key} has {array.size} values for {prod(steps)} actions. "
                "Give one for each action."
            )
        return array.reshape(steps)

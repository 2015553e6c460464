"""Arrays with two leading axes: (episodes, steps, ...), or (steps, environments, ...)."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.origins import Origins
from shail.data.readers.episodes import Marks
from shail_protocol.errors import ShailError


class Stack:
    """Lays each episode, or each environment's steps, after the one before."""

    def __init__(
        self, path: Path, states: NDArray[Any], actions: NDArray[Any], marks: Marks
    ) -> None:
        self._path, self._marks, self._shape = path, marks, actions.shape[:2]
        self._has_final_states = states.shape[:2] != self._shape
        if self._has_final_states:
            self.is_time_first = states.shape[1] == self._shape[1]
        else:
            self.is_time_first = _time_runs_down(marks)
        self._streams, self._steps = self._shape[::-1] if self.is_time_first else self._shape
        self._owners, self._times = np.divmod(np.arange(self._streams * self._steps), self._steps)

    def flat(self, array: NDArray[Any], name: str = "flags") -> NDArray[Any]:
        """One row for each action."""
        turned = array.swapaxes(0, 1) if self.is_time_first and array.ndim > 1 else array
        if turned.shape[:2] not in ((self._streams, self._steps + final) for final in (0, 1)):
            raise ShailError(
                f"In {self._path}, the {name} have shape {array.shape} for {self._shape} actions. "
                "Give one for each action, and optionally the final ones."
            )
        return turned[:, : self._steps].reshape(len(self._times), *array.shape[2:])

    def marks(self) -> Marks:
        starts, ends, final = map(self.flat, self._marks[:3])
        labels = None if self._marks.labels is None else self.flat(self._marks.labels)
        episodes = Marks(starts, ends, final, labels).episodes() + self._owners
        return Marks(starts, ends, final & (not self._has_final_states), episodes)

    def origins(self) -> Origins:
        kind = "environment" if self.is_time_first else "episode"
        labels = [f"{self._path}, {kind} {number}, step" for number in range(self._streams)]
        return Origins(labels, self._owners, self._times)


def _time_runs_down(marks: Marks) -> bool:
    """Whether the marks fit an environment in each column better than an episode in each row."""
    starts, ends, _, labels = marks
    if labels is not None:
        return bool((labels[1:] != labels[:-1]).sum() < (labels[:, 1:] != labels[:, :-1]).sum())
    rows_are_whole = starts[:, 0].all() or ends[:, -1].all()
    columns_are_whole = starts[0].all() or ends[-1].all()
    if rows_are_whole != columns_are_whole:
        return bool(columns_are_whole)
    return bool(starts[:, 1:].any() or ends[:, :-1].any())

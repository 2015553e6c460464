"""From the arrays of whole episodes to pairs."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import (
    Demonstrations,
    HasEnvironment,
    as_rows,
    join_masks,
    number_episodes,
)
from shail.data.origins import Origins
from shail.data.readers.blocks import Name
from shail.data.readers.limits import no_steps, require_within_limits
from shail_protocol.episodes import Flags, Integers
from shail_protocol.errors import ShailError


class Episode(NamedTuple):
    """T actions, and the T states that they answered, or those and the final one."""

    name: str
    observations: NDArray[Any]
    actions: NDArray[Any]
    legal: NDArray[Any] | None = None


class Marks(NamedTuple):
    """What a file says of each row's place in its episode."""

    starts: Flags
    ends: Flags
    final: Flags
    """The row holds an episode's final state, and its action is padding."""
    labels: NDArray[Any] | None = None

    def episodes(self) -> Integers:
        """Each row's episode. A step that ends one in two ways at once still ends only one."""
        if self.labels is not None:
            return number_episodes(self.labels)
        return np.append(0, (self.starts[1:] | self.ends[:-1]).cumsum())


def tell_of_final_states(path: Name, count: int, note: Callable[[str], None]) -> None:
    if count:
        note(f"Rows of {path} at is_last hold only a final state, and are no pairs: {count:,}")


def from_episodes(path: Name, episodes: Iterable[Episode], sim: HasEnvironment) -> Demonstrations:
    kept, pairs, values = [], 0, 0
    for episode in episodes:
        kept.append(_without_final_state(f"{path}, episode {episode.name}", episode))
        pairs, values = pairs + len(episode.actions), values + episode.observations.size
        require_within_limits(path, pairs, values)
    if not (kept := [episode for episode in kept if len(episode.actions)]):
        raise no_steps(path)
    labels, observations, actions, masks = zip(*kept, strict=True)
    for what, arrays in ("features", observations), ("parts of an action", actions):
        for label, array in zip(labels, arrays, strict=True):
            if array.shape[1] != arrays[0].shape[1]:
                raise ShailError(
                    f"{label} 0 has {array.shape[1]} {what}, and earlier episodes have "
                    f"{arrays[0].shape[1]}. Remove it."
                )
    lengths = list(map(len, actions))
    numbers = np.repeat(np.arange(len(kept)), lengths)
    return Demonstrations(
        np.concatenate(observations),
        np.concatenate(actions),
        numbers,
        legal=join_masks(masks, lengths),
        sim=sim,
        origins=Origins(labels, numbers, np.concatenate(list(map(np.arange, lengths)))),
    )


def _without_final_state(place: str, episode: Episode) -> Episode:
    """One row for each action. The name becomes a label for `Origins`."""
    _, observations, actions, legal = episode
    steps = len(actions)
    if len(observations) not in (steps, steps + 1):
        raise ShailError(
            f"{place} has {len(observations)} observations for {steps} actions. "
            f"Give {steps}, or {steps + 1} with the final one."
        )
    if legal is not None and len(legal) != len(observations):
        raise ShailError(
            f"{place} has {len(legal)} action masks for {len(observations)} observations. "
            "Give one for each, starting with that of the reset."
        )
    legal = None if legal is None else as_rows(legal)[:steps]
    return Episode(f"{place}, step", as_rows(observations)[:steps], as_rows(actions), legal)

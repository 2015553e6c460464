"""Demonstrated state-action pairs."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.storage import PathLike, refuse_to_overwrite, write_csv
from shail.data.nested import Nesting, as_array
from shail.data.origins import Origins
from shail.data.vocabulary import Categories, vocabulary_of
from shail.data.writing import is_whole, table_rows
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats, Integers
from shail_protocol.errors import ShailError, listing

MOST_PAIRS = 10**7


class HasEnvironment(Protocol):
    """A simulator, or a run's settings."""

    @property
    def environment(self) -> Environment: ...


class Demonstrations:
    """Pairs, checked on construction.

    features: (pairs, d). A category is its number in `Feature.codes`.
    actions: their values: (pairs,) for a single choice, and else (pairs, parts).
    episodes: (pairs,), a label for each pair's episode. By default there is one episode.
    legal: (pairs, choices), which choices were allowed. By default all were.
    expert: the name or the function of the simulated expert that acted, if one did.
    sim: with it, categories and choices may be given by name, and observations and actions as
        the simulator has them, such as dicts or tuples.
    """

    def __init__(
        self,
        features: Any,
        actions: Any,
        episodes: ArrayLike | None = None,
        *,
        legal: ArrayLike | None = None,
        expert: str | Callable[..., Any] | None = None,
        sim: HasEnvironment | None = None,
        origins: Origins | None = None,
    ) -> None:
        if sim:
            features, actions = _unnested(features, actions, sim.environment)
        states, values = _array("features", features), _array("actions", actions)
        if not values.size:
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        count = len(np.atleast_1d(values))
        states = states[:, None] if states.shape == (count,) else states
        labels = np.zeros(count, np.int64) if episodes is None else _array("episodes", episodes)
        self.legal = None if legal is None else _numbers("legal", _array("legal", legal)) != 0
        _require_shapes(count, actions=values, features=states, episodes=labels, legal=self.legal)

        self.episodes = labels if labels.dtype.kind in "iu" else number_episodes(labels)
        self.expert = expert
        self.origins = origins or Origins.within("pair", np.arange(count))
        if sim:
            states = self._decoded(states, sim.environment)
            values = self._values(values, sim.environment.action_space)
        elif values.shape[1:] == (1,) and values.dtype.kind != "f":
            values = values[:, 0]
        self.features = _finite("features", states)
        self.actions: NDArray[Any] = _finite("actions", values)
        if values.ndim == 1 and is_whole(self.actions):
            self.actions = self.actions.astype(np.int64)

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Demonstrations: {len(self)} pairs of {self.features.shape[1]} features>"

    def __getitem__(self, rows: Any) -> Demonstrations:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        some = copy(self)
        some.features, some.actions = self.features[rows], self.actions[rows]
        some.episodes, some.origins = self.episodes[rows], self.origins[rows]
        some.legal = None if self.legal is None else self.legal[rows]
        if not len(some):
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        return some

    def codes(self, space: ActionSpace) -> NDArray[Any]:
        """The actions with each choice as its index: (pairs, *space.shape)."""
        return space.codes(self._values(self.actions, space))

    def origin(self, pair: int) -> str:
        """Where a pair came from: "mine.csv, row 12", or "pair 10" if from no file."""
        return self.origins(pair)

    @staticmethod
    def join(parts: Sequence[Demonstrations]) -> Demonstrations:
        """All the pairs, one set after another, with episodes numbered afresh and kept apart."""
        masks = [part.legal for part in parts if part.legal is not None]
        actions = [as_rows(part.actions) for part in parts]
        for arrays in [part.features for part in parts], actions, masks:
            if len(widths := {array.shape[1] for array in arrays}) > 1:
                raise ShailError(
                    f"These demonstrations have rows of {min(widths)} and of {max(widths)} values. "
                    "Join only those of one environment."
                )
        return Demonstrations(
            np.concatenate([part.features for part in parts]),
            np.concatenate(actions).reshape(-1, *parts[0].actions.shape[1:]),
            np.concatenate([episode_starts(part.episodes) for part in parts]).cumsum() - 1,
            legal=join_masks([part.legal for part in parts], [len(part) for part in parts]),
            expert=parts[0].expert if all(p.expert == parts[0].expert for p in parts) else None,
            origins=Origins.join([part.origins for part in parts]),
        )

    def extended(self, more: Demonstrations | None) -> Demonstrations:
        """These pairs, and those of `more` that are new.

        Where an episode of one set is the beginning of an episode of the other, or all of it,
        only the longer counts. So a file that has grown adds just what it has gained.
        """
        if more is None:
            return self
        both = Demonstrations.join([self, more])
        steps = np.column_stack([both.features + 0.0, both.actions])  # −0 + 0 is 0.
        bounds = [*np.flatnonzero(episode_starts(both.episodes)).tolist(), len(both)]
        episodes = {span: steps[slice(*span)].tobytes() for span in pairwise(bounds)}
        longer = dict(_overlaps(episodes, len(self)))
        # An episode that has grown keeps its place.
        kept = dict.fromkeys(longer.get(span, span) for span in episodes)
        result = both[np.concatenate([np.arange(*span) for span in kept])]
        result.episodes = number_episodes(result.episodes)
        for part in self, more:
            if len(part) == len(result):
                result.expert = result.expert or part.expert
        return result

    def require_fit(self, environment: Environment) -> None:
        """Refuse pairs that cannot have come from this environment."""
        self._require_width(self.features, environment)
        for feature, column in zip(environment.features, self.features.T, strict=True):
            if feature.categories:
                Categories(feature).numbers(column, self.origin)
        space = environment.action_space
        codes = self.codes(space)
        if self.legal is None:
            return
        if self.legal.shape[1] != space.logits:
            raise ShailError(
                f"{self.origin(0)} has {self.legal.shape[1]} flags for legal actions. "
                f"Give one for each of the {space.logits} choices."
            )
        if not (allowed := space.obeys(codes, self.legal)).all():
            pair = int(allowed.argmin())
            raise ShailError(
                f"{self.origin(pair)}: the action {self.actions[pair]} was illegal there. "
                "Mend or remove that step."
            )

    def save(self, path: PathLike, environment: Environment, force: bool = False) -> None:
        """Write a CSV file from which `load_demonstrations` gets the very same numbers."""
        self.require_fit(environment)
        if Path(path).suffix.lower() in (".npz", ".hdf5", ".h5", ".arrow", ".parquet"):
            raise ShailError(
                f"Demonstrations are saved as CSV. Name the file {Path(path).stem}.csv."
            )
        refuse_to_overwrite(Path(path), force)
        write_csv(Path(path), table_rows(self, environment))

    def _values(self, actions: NDArray[Any], space: ActionSpace) -> Floats:
        """Checked values, in the shape that the space gives them."""
        columns = as_rows(actions).T
        if len(columns) != len(space.parts):
            raise ShailError(
                f"{self.origin(0)} has an action of {len(columns)} values. "
                f"Give {len(space.parts)} for each step: {listing(space.names)}."
            )
        parts = zip(map(vocabulary_of, space.parts), columns, strict=True)
        values = [vocabulary.numbers(column, self.origin) for vocabulary, column in parts]
        return np.column_stack(values).reshape(-1, *space.shape)

    def _require_width(self, states: NDArray[Any], environment: Environment) -> None:
        if states.shape[1] != len(environment.features):
            raise ShailError(
                f"{self.origin(0)} has {states.shape[1]} features, and "
                f"{environment.name} has {len(environment.features)}: "
                f"{listing(environment.feature_names)}. Give exactly those."
            )

    def _decoded(self, states: NDArray[Any], environment: Environment) -> Floats:
        self._require_width(states, environment)

        def place(name: str) -> Callable[[int], str]:
            return lambda pair: f"{self.origin(pair)}, feature {name}"

        numbers = np.empty(states.shape)
        for at, feature in enumerate(environment.features):
            numbers[:, at] = vocabulary_of(feature).numbers(states[:, at], place(feature.name))
        return numbers


def number_episodes(labels: NDArray[Any]) -> Integers:
    """0, 1, 2, …: a new episode starts wherever the label changes."""
    return np.asarray(episode_starts(labels).cumsum() - 1)


def episode_starts(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Which pairs are the first of an episode."""
    return np.append(True, labels[1:] != labels[:-1])


def join_masks(masks: Sequence[NDArray[Any] | None], lengths: Sequence[int]) -> NDArray[Any] | None:
    """The `legal` of some parts, one after another. A part with none allows every action."""
    widths = [mask.shape[1] for mask in masks if mask is not None]
    if not widths:
        return None
    return np.concatenate(
        [np.ones((n, widths[0])) if m is None else m for n, m in zip(lengths, masks, strict=True)]
    )


def as_rows(array: NDArray[Any]) -> NDArray[Any]:
    """Each step's values in one row."""
    return array.reshape(len(array), prod(array.shape[1:]))


def _unnested(features: Any, actions: Any, environment: Environment) -> list[NDArray[Any]]:
    states = Nesting.of_features(environment.features).array(features)
    values = Nesting.of_actions(environment.action_space).array(actions)
    return [as_rows(array) if array.ndim > 2 else array for array in (states, values)]


def _array(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        return as_array(values)
    except ValueError:
        raise ShailError(f"The rows of {name} differ in length. Make them equal.") from None


def _numbers(name: str, array: NDArray[Any]) -> Floats:
    try:
        return np.asarray(array, np.float64)
    except (TypeError, ValueError) as error:
        raise ShailError(
            f"{name} must hold numbers: {error}. For names, dicts or tuples, pass sim=."
        ) from None


def _finite(name: str, array: NDArray[Any]) -> Floats:
    numbers = _numbers(name, array)
    if not np.isfinite(numbers).all():
        place = np.argwhere(~np.isfinite(numbers))[0].tolist()
        raise ShailError(f"{name}{place} is {numbers[*place]}. Give finite numbers.")
    return numbers


def _require_shapes(pairs: int, **arrays: NDArray[Any] | None) -> None:
    for name, array in arrays.items():
        axes = {"episodes": [1], "actions": [1, 2]}.get(name, [2])
        if array is not None and (array.ndim not in axes or len(array) != pairs):
            raise ShailError(
                f"{name} has shape {array.shape}. "
                f"Give {'a row' if axes == [2] else 'a number'} for each of {pairs} pairs."
            )


type _Span = tuple[int, int]
"""Where an episode starts and ends."""


def _overlaps(episodes: dict[_Span, bytes], border: int) -> Iterator[tuple[_Span, _Span]]:
    """Pairs (shorter, longer) of episodes where the longer begins with all of the shorter.

    Episodes that start before `border` are the old set. A pair has one episode of each set, and
    no episode is in two pairs.
    """
    unmatched: dict[bool, list[tuple[bytes, _Span]]] = {False: [], True: []}
    for span, steps in sorted(episodes.items(), key=lambda item: (-len(item[1]), item[1])):
        is_new = span[0] >= border
        others = unmatched[not is_new]
        at = bisect_left(others, steps, key=lambda entry: entry[0])
        if at < len(others) and others[at][0].startswith(steps):
            yield span, others.pop(at)[1]
        else:
            insort(unmatched[is_new], (steps, span))

"""Demonstrated state-action pairs."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.storage import PathLike, refuse_to_overwrite, write_csv
from shail.data.origins import Origins
from shail.data.vocabulary import Actions, Categories, as_array, as_text, vocabulary_of
from shail_protocol.environment import Environment, Feature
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
    actions: (pairs,), numbered as the environment does.
    episodes: (pairs,), a label for each pair's episode. By default there is one episode.
    legal: (pairs, actions), which actions were allowed. By default all were.
    expert: the name or the function of the simulated expert that acted, if one did.
    sim: with it, categories and actions may be given by name.
    """

    def __init__(
        self,
        features: ArrayLike,
        actions: ArrayLike,
        episodes: ArrayLike | None = None,
        *,
        legal: ArrayLike | None = None,
        expert: str | Callable[..., ArrayLike] | None = None,
        sim: HasEnvironment | None = None,
        origins: Origins | None = None,
    ) -> None:
        states, choices = _array("features", features), _array("actions", actions)
        if not choices.size:
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        choices = choices[:, 0] if choices.shape[1:] == (1,) else choices
        count = len(np.atleast_1d(choices))
        states = states[:, None] if states.shape == (count,) else states
        labels = np.zeros(count, np.int64) if episodes is None else _array("episodes", episodes)
        self.legal = None if legal is None else _numbers("legal", _array("legal", legal)) != 0
        _require_shapes(count, actions=choices, features=states, episodes=labels, legal=self.legal)

        self.episodes = labels if labels.dtype.kind in "iu" else number_episodes(labels)
        self.expert = expert
        self.origins = origins or Origins.within("pair", np.arange(count))
        if sim:
            states = self._decoded(states, sim.environment)
            choices = Actions(sim.environment).numbers(choices, self.origin)
        self.features, numbers = _numbers("features", states), _numbers("actions", choices)
        if not np.isfinite(self.features).all():
            pair, column = np.argwhere(~np.isfinite(self.features))[0]
            raise ShailError(
                f"features[{pair}, {column}] is {self.features[pair, column]}. Give finite numbers."
            )
        if not (whole := (numbers == numbers.round()) & (abs(numbers) <= 2**31)).all():
            pair = whole.argmin()
            raise ShailError(f"actions[{pair}] is {numbers[pair]}. Give the number of an action.")
        self.actions = numbers.astype(np.int64)

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        return f"<Demonstrations: {len(self)} pairs of {self.features.shape[1]} features>"

    def __getitem__(self, rows: Any) -> Demonstrations:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return Demonstrations(
            self.features[rows],
            self.actions[rows],
            self.episodes[rows],
            legal=None if self.legal is None else self.legal[rows],
            expert=self.expert,
            origins=self.origins[rows],
        )

    def origin(self, pair: int) -> str:
        """Where a pair came from: "mine.csv, row 12", or "pair 10" if from no file."""
        return self.origins(pair)

    @staticmethod
    def join(parts: Sequence[Demonstrations]) -> Demonstrations:
        """All the pairs, one set after another, with episodes numbered afresh and kept apart."""
        masks = [part.legal for part in parts if part.legal is not None]
        for arrays in [part.features for part in parts], masks:
            if len(widths := {array.shape[1] for array in arrays}) > 1:
                raise ShailError(
                    f"These demonstrations have rows of {min(widths)} and of {max(widths)} values. "
                    "Join only those of one environment."
                )
        return Demonstrations(
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.actions for part in parts]),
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
        Actions(environment).numbers(self.actions, self.origin)
        if self.legal is None:
            return
        if self.legal.shape[1] != len(environment.actions):
            raise ShailError(
                f"{self.origin(0)} has {self.legal.shape[1]} flags for legal actions. "
                f"Give one for each of the {len(environment.actions)} actions."
            )
        allowed = self.legal[np.arange(len(self)), self.actions - environment.first_action]
        if not allowed.all():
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
        write_csv(Path(path), self._rows(environment))

    def _rows(self, environment: Environment) -> Iterator[Sequence[Any]]:
        """The header, and then the pairs, which are converted a block at a time to save memory."""
        flags = np.zeros((len(self), 0), bool) if self.legal is None else self.legal
        legal = [f"legal_{environment.first_action + n}" for n in range(flags.shape[1])]
        yield ["episode", *environment.feature_names, "action", *legal]
        for start in range(0, len(self), 10_000):
            block = slice(start, start + 10_000)
            states = map(_cells, environment.features, self.features[block].T, strict=True)
            episodes, actions = self.episodes[block].tolist(), self.actions[block].tolist()
            masks = flags[block].T.astype(int).tolist()
            yield from zip(episodes, *states, actions, *masks, strict=True)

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
            f"{name} must hold numbers: {error}. For names of categories or actions, pass sim=."
        ) from None


def _require_shapes(pairs: int, **arrays: NDArray[Any] | None) -> None:
    for name, array in arrays.items():
        axes = 2 if name in ("features", "legal") else 1
        if array is not None and (array.ndim != axes or len(array) != pairs):
            raise ShailError(
                f"{name} has shape {array.shape}. "
                f"Give {'a row' if axes == 2 else 'a number'} for each of {pairs} pairs."
            )


def _cells(feature: Feature, column: Floats) -> list[Any]:
    """A feature's values as a CSV file shows them: by name, or with no .0 if all are whole."""
    if any(name != str(code) for name, code in feature.codes.items()):
        names = {code: as_text(name) for name, code in feature.codes.items()}
        return [names[code] for code in column.tolist()]
    whole = ((column == column.round()) & (abs(column) < 2**53)).all()
    return list((column.astype(np.int64) if whole else column).tolist())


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

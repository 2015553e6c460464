"""Demonstrated state-action pairs."""

from collections.abc import Callable, Sequence
from copy import copy
from math import prod
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shail.common.storage import PathLike, refuse_to_overwrite, write_csv
from shail.data.candidates import Lists
from shail.data.excerpts import LeadUps, fingerprints
from shail.data.merging import merged
from shail.data.nested import Nesting, as_array
from shail.data.one_hot import from_one_hot
from shail.data.origins import Origins
from shail.data.vocabulary import Categories, checked_actions, checked_features
from shail.data.writing import is_whole, table_rows
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Flags, Floats, Integers
from shail_protocol.errors import ShailError, listing

MOST_PAIRS = 10**7
_NOT_CSV = (
    *(".npz", ".npy", ".hdf5", ".h5", ".arrow", ".parquet", ".jsonl", ".ndjson"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".gz", ".bz2", ".xz", ".zst", ".zip"),
)

type ColumnMappings = tuple[dict[str, str], ...]
"""For each kind of header whose names did not say it: the column of each feature and part."""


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
    candidates: for each pair a list of them, or (pairs, longest list, attributes) with `legal`.
        An action is then the index of the one that was chosen.
    expert: the name or the function of the simulated expert that acted, if one did.
    sim: with it, categories and choices may be given by name, and observations and actions as
        the simulator has them, such as dicts or tuples.
    """

    columns: ColumnMappings = ()
    """How the tables that the pairs came from were read, so that more can be read alike."""

    lists: Lists | None = None
    """The candidates, without padding."""

    lead_ups: LeadUps | None = None
    """Only where some pairs are answers or corrections: see `shail.data.excerpts`."""

    def __init__(
        self,
        features: Any,
        actions: Any,
        episodes: ArrayLike | None = None,
        *,
        legal: ArrayLike | None = None,
        candidates: Any = None,
        expert: str | Callable[..., Any] | None = None,
        sim: HasEnvironment | None = None,
        origins: Origins | None = None,
    ) -> None:
        self._labels = [str(label) for label in getattr(features, "columns", ())]
        if sim:
            self._labels = []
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
        if candidates is not None:
            self._take(candidates, count, sim.environment.candidates if sim else ())
        if sim:
            self._require_width(states, sim.environment)
            states = checked_features(sim.environment.features, states, self.origin)
            values = checked_actions(sim.environment.action_space, values, self.origin)
        elif values.shape[1:] == (1,) and values.dtype.kind != "f":
            values = values[:, 0]
        self.features = _finite("features", states)
        self.actions: NDArray[Any] = _finite("actions", values)
        if values.ndim == 1 and is_whole(self.actions):
            self.actions = self.actions.astype(np.int64)

    @property
    def candidates(self) -> Floats | None:
        """(pairs, longest list, attributes), with zeros where `legal` is false."""
        return None if self.lists is None else self.lists.padded()

    @property
    def in_excerpt(self) -> Flags:
        """Which pairs are answers or corrections."""
        if self.lead_ups is None:
            return np.zeros(len(self), bool)
        return np.array([lead_up is not None for lead_up in self.lead_ups])

    def whole_episodes(self) -> tuple[Integers, Integers]:
        """The first pair and the length of each episode that is no excerpt."""
        firsts = np.flatnonzero(episode_starts(self.episodes))
        is_whole = ~self.in_excerpt[firsts]
        return firsts[is_whole], np.diff(firsts, append=len(self))[is_whole]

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
        some.lead_ups = None if self.lead_ups is None else self.lead_ups[rows]
        if self.lists is not None:
            some.lists = self.lists[rows]
            some.legal = some.lists.legal
        if not len(some):
            raise ShailError("The demonstrations hold no steps. Give at least one pair.")
        return some

    def without(self, unwanted: Flags) -> Demonstrations:
        """The other pairs. An episode ends at each gap, since no step leads across one."""
        rest = self[~unwanted]
        starts = episode_starts(self.episodes) | np.roll(unwanted, 1)
        rest.episodes = starts[~unwanted].cumsum() - 1
        return rest

    def codes(self, space: ActionSpace) -> NDArray[Any]:
        """The actions with each choice as its index: (pairs, *space.shape)."""
        return space.codes(checked_actions(space, self.actions, self.origin))

    def origin(self, pair: int) -> str:
        """Where a pair came from: "mine.csv, row 12", or "pair 10" if from no file."""
        return self.origins(pair)

    @staticmethod
    def join(parts: Sequence[Demonstrations]) -> Demonstrations:
        """All the pairs, one set after another, with episodes numbered afresh and kept apart."""
        lists = [part.lists for part in parts if part.lists is not None]
        if 0 < len(lists) < len(parts):
            raise ShailError("Only some of these demonstrations have candidates. Give all theirs.")
        masks = [p.legal if p.lists is None else p.lists.rows for p in parts if p.legal is not None]
        actions = [as_rows(part.actions) for part in parts]
        for arrays in [part.features for part in parts], actions, masks:
            if len(widths := {array.shape[1] for array in arrays}) > 1:
                raise ShailError(
                    f"These demonstrations have rows of {min(widths)} and of {max(widths)} values. "
                    "Join only those of one environment."
                )
        joined = Demonstrations(
            np.concatenate([part.features for part in parts]),
            np.concatenate(actions).reshape(-1, *parts[0].actions.shape[1:]),
            np.concatenate([episode_starts(part.episodes) for part in parts]).cumsum() - 1,
            legal=None if lists else join_masks([p.legal for p in parts], list(map(len, parts))),
            candidates=Lists.join(lists) if lists else None,
            expert=parts[0].expert if all(p.expert == parts[0].expert for p in parts) else None,
            origins=Origins.join([part.origins for part in parts]),
        )
        mappings = {str(mapping): mapping for part in parts for mapping in part.columns}
        joined.columns, joined._labels = tuple(mappings.values()), parts[0]._labels
        if any(part.lead_ups is not None for part in parts):
            joined.lead_ups = np.concatenate(
                [np.full(len(p), None) if p.lead_ups is None else p.lead_ups for p in parts]
            )
        return joined

    def extended(self, more: Demonstrations | None) -> Demonstrations:
        """These pairs, and those of `more` that are new.

        A step that both have counts once, with the action that `more` gives it. So a file that has
        grown adds just what it has gained, and one that was corrected replaces the old labels.
        """
        if more is None:
            return self
        both = Demonstrations.join([self, more])
        actions = as_rows(both.actions)
        states = both.features
        if both.lists is not None:
            states = np.column_stack([states, both.lists.fingerprints()])
        if both.lead_ups is not None:  # An answer is no copy of an episode that starts alike.
            states = np.column_stack([states, fingerprints(both.lead_ups)])
        rows, starts = merged(states, actions, episode_starts(both.episodes), len(self))
        result = both[rows]
        result.episodes = starts.cumsum() - 1
        if len(result) == len(more):
            result.expert = result.expert or more.expert
        if np.array_equal(actions[rows], actions[: len(self)]):
            result.expert = result.expert or self.expert
        return result

    def require_fit(self, environment: Environment) -> None:
        """Refuse pairs that cannot have come from this environment."""
        self.require_sound(environment)
        if self.legal is not None and not environment.legal and not self.legal.all():
            raise ShailError(
                f"{self.origin(int(self.legal.all(axis=1).argmin()))} has illegal actions, and "
                f"{environment.name} never says which are legal, so the policy would take them. "
                "Have the simulator give its masks, or remove those of the demonstrations."
            )

    def require_sound(self, environment: Environment) -> None:
        """Refuse values that this environment's features and actions cannot have."""
        names = environment.feature_names
        if any(
            label in names and label != name
            for label, name in zip(self._labels, names, strict=False)
        ):
            raise ShailError(
                f"The features' columns are {listing(self._labels)}, and {environment.name} has "
                f"{listing(names)}. Pass sim= to Demonstrations, which then matches them by name."
            )
        self._require_width(self.features, environment)
        for feature, column in zip(environment.features, self.features.T, strict=True):
            if feature.categories:
                Categories(feature).numbers(column, self.origin)
        space = environment.action_space
        codes = self.codes(space)
        if self.lists is not None or environment.candidates:
            self._require_candidates(codes, environment)
        if self.legal is None or self.lists is not None:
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
        self.require_sound(environment)
        if Path(path).suffix.lower() in _NOT_CSV:
            raise ShailError(
                f"Demonstrations are saved as CSV. Name the file {Path(path).stem}.csv."
            )
        refuse_to_overwrite(Path(path), force)
        write_csv(Path(path), table_rows(self, environment))

    def _take(self, candidates: Any, count: int, attributes: Sequence[Feature]) -> None:
        is_ready = isinstance(candidates, Lists)
        if not is_ready and len(candidates) != count:
            raise ShailError(
                f"{len(candidates)} lists of candidates for {count} pairs. Give one for each."
            )
        lists = candidates if is_ready else Lists.of(candidates, self.legal, attributes)
        if attributes:
            lists = lists.checked(attributes, self.origin)
        self.lists, self.legal = Lists(_finite("candidates", lists.rows), lists.legal), lists.legal

    def _require_candidates(self, chosen: Integers, environment: Environment) -> None:
        if self.lists is None or not environment.candidates:
            have, has = ("no ", "") if self.lists is None else ("", "no ")
            raise ShailError(
                f"The demonstrations have {have}candidates, and {environment.name} offers "
                f"{has}candidates. Use the environment that they were recorded in."
            )
        legal = self.lists.checked(environment.candidates, self.origin).legal
        last = legal.shape[1] - 1
        if not (
            listed := legal[np.arange(len(self)), chosen.clip(max=last)] & (chosen <= last)
        ).all():
            pair = int(listed.argmin())
            raise ShailError(
                f"{self.origin(pair)} chose candidate {chosen[pair]}, which is not among its "
                f"{legal[pair].sum()}. Give its index in the list, from 0."
            )

    def _require_width(self, states: NDArray[Any], environment: Environment) -> None:
        if states.shape[1] != len(environment.features):
            raise ShailError(
                f"{self.origin(0)} has {states.shape[1]} features, and "
                f"{environment.name} has {len(environment.features)}: "
                f"{listing(environment.feature_names)}. Give exactly those."
            )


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
    nesting = Nesting.of_features(environment.features)
    states = nesting.array(features) if environment.features else np.empty((len(features), 0))
    values = Nesting.of_actions(environment.action_space).array(actions)
    pairs = (states, environment.features), (values, environment.action_space.parts)
    return [from_one_hot(as_rows(a), columns) if a.ndim > 1 else a for a, columns in pairs]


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

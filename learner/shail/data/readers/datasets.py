"""Minari's datasets and imitation's trajectories, read without either library."""

import json
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, HasEnvironment, as_rows
from shail.data.nested import Keys, Nesting, side_by_side
from shail.data.readers.episodes import Episode, from_episodes
from shail.data.readers.folders import natural_order
from shail.data.readers.images import without_jpeg
from shail.data.readers.limits import decoding, require_within_limits
from shail_protocol.errors import ShailError
from shail_protocol.extras import needing

type Space = dict[str, Any]
"""A Gymnasium space, as Minari stores it."""
type Route = tuple[str | int, ...]
"""The keys of Dicts and the indices of Tuples that lead to an array."""


def read_minari(data: Path, sim: HasEnvironment) -> Demonstrations:
    with decoding(data, "a Minari dataset"):
        metadata = json.loads((data / "metadata.json").read_bytes())
        require_within_limits(data, metadata.get("total_steps", 0))
        environment = sim.environment
        routes = [
            _routes(data, json.loads(metadata.get(f"{name}_space", "{}")), f"{name}s", nesting)
            for name, nesting in (
                ("observation", Nesting.of_features(environment.features)),
                ("action", Nesting.of_actions(environment.action_space)),
            )
        ]
        read = _hdf5_episodes if (data / "main_data.hdf5").exists() else _arrow_episodes
        demos = from_episodes(data, read(data, *routes), sim)
    if metadata.get("total_steps", len(demos)) != len(demos):
        raise ShailError(
            f"{data} holds {len(demos)} steps, and its metadata.json says "
            f"{metadata['total_steps']}. Copy the whole dataset again."
        )
    return demos


def read_imitation(folder: Path, sim: HasEnvironment) -> Demonstrations:
    with decoding(folder, "trajectories saved by imitation"):
        return from_episodes(folder, _trajectories(folder), sim)


def _hdf5_episodes(data: Path, states: list[Route], actions: list[Route]) -> Iterator[Episode]:
    with needing("datasets", "Reading a Minari dataset"):
        import h5py

    def load(dataset: Any) -> NDArray[Any]:
        require_within_limits(data, values=dataset.size, size=dataset.nbytes)
        return without_jpeg(data, np.asarray(dataset[()]))

    def child(group: Any, key: str | int) -> Any:
        return group[f"_index_{key}" if isinstance(key, int) else key]

    with h5py.File(data / "main_data.hdf5", "r") as file:
        for name in sorted(file, key=natural_order):
            group = file[name]
            mask = group.get("infos/action_mask")
            yield Episode(
                name.removeprefix("episode_"),
                _gather(group, states, child, load),
                _gather(group, actions, child, load),
                None if mask is None else load(mask),
            )


def _arrow_episodes(data: Path, states: list[Route], actions: list[Route]) -> Iterator[Episode]:
    with needing("datasets", "Reading a Minari dataset"):
        import pyarrow.dataset

    def child(node: Any, key: str | int) -> Any:
        return (
            node[key].combine_chunks() if isinstance(node, pyarrow.Table) else node.field(str(key))
        )

    names = [folder.name for folder in data.iterdir() if folder.name.isdecimal()]
    for name in sorted(names, key=natural_order):
        files = sorted(map(str, (data / name).glob("part-*")), key=natural_order)
        table = pyarrow.dataset.dataset(files, format=Path(files[0]).suffix[1:]).to_table()
        columns, mask = table.flatten(), "infos.action_mask"
        yield Episode(
            name,
            _gather(table, states, child, lambda column: without_jpeg(data, _to_rows(column))),
            _gather(table, actions, child, _to_rows)[:-1],  # The last is padding.
            _to_rows(columns[mask].combine_chunks()) if mask in columns.column_names else None,
        )


def _trajectories(folder: Path) -> Iterator[Episode]:
    """The column `infos` holds pickles in JSON, and is left alone."""
    with needing("datasets", "Reading imitation's trajectories"):
        import pyarrow

    number = 0
    for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]:
        with pyarrow.OSFile(str(folder / Path(entry["filename"]).name)) as file:
            for batch in pyarrow.ipc.open_stream(file):
                for obs, acts in zip(batch["obs"], batch["acts"], strict=True):
                    yield Episode(str(number), _to_rows(obs.values), _to_rows(acts.values))
                    number += 1


def _routes(data: Path, space: Space, top: str, nesting: Nesting) -> list[Route]:
    """The stored arrays that hold the simulator's values, in the simulator's order."""
    stored: dict[Keys, Route] = {tuple(map(str, route)): route for route in _leaves(space)}
    return [(top, *route) for route, _ in nesting.require(stored, data)]


def _leaves(space: Space, route: Route = ()) -> Iterator[Route]:
    """Those that hold numbers, in the order of the space."""
    parts = space.get("subspaces", ())
    if not parts and space.get("type") != "Text":
        yield route
    for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
        yield from _leaves(part, (*route, key))


def _gather(
    top: Any,
    routes: list[Route],
    child: Callable[[Any, str | int], Any],
    load: Callable[[Any], NDArray[Any]],
) -> NDArray[Any]:
    return side_by_side([as_rows(load(reduce(child, route, top))) for route in routes])


def _to_rows(column: Any) -> NDArray[Any]:
    """An Arrow array of values, or of nested lists of them, with each entry as one row."""
    steps = len(column)
    while hasattr(column, "value_lengths"):
        if len(column.value_lengths().unique()) > 1:
            raise ValueError("its steps differ in their number of values")
        column = column.flatten()
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(steps, -1 if steps else 1)

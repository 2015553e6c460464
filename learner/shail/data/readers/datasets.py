"""Minari's datasets and imitation's trajectories, read without either library."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shail.data.demonstrations import Demonstrations, HasEnvironment, as_rows
from shail.data.readers.episodes import Episode, from_episodes
from shail.data.readers.folders import natural_order
from shail.data.readers.limits import decoding, require_within_limits
from shail_protocol.errors import ShailError
from shail_protocol.extras import needing

type Space = dict[str, Any]
"""A Gymnasium space, as Minari stores it."""


def read_minari(data: Path, sim: HasEnvironment) -> Demonstrations:
    with decoding(data, "a Minari dataset"):
        metadata = json.loads((data / "metadata.json").read_bytes())
        require_within_limits(data, metadata.get("total_steps", 0))
        space = json.loads(metadata["observation_space"])
        read = _hdf5_episodes if (data / "main_data.hdf5").exists() else _arrow_episodes
        demos = from_episodes(data, read(data, space), sim)
    if metadata.get("total_steps", len(demos)) != len(demos):
        raise ShailError(
            f"{data} holds {len(demos)} steps, and its metadata.json says "
            f"{metadata['total_steps']}. Copy the whole dataset again."
        )
    return demos


def read_imitation(folder: Path, sim: HasEnvironment) -> Demonstrations:
    with decoding(folder, "trajectories saved by imitation"):
        return from_episodes(folder, _trajectories(folder), sim)


def _hdf5_episodes(data: Path, space: Space) -> Iterator[Episode]:
    with needing("datasets", "Reading a Minari dataset"):
        import h5py

    def load(dataset: Any) -> NDArray[Any]:
        require_within_limits(data, values=dataset.size, size=dataset.nbytes)
        return np.asarray(dataset[()])

    def child(group: Any, key: str | int) -> Any:
        return group[f"_index_{key}" if isinstance(key, int) else key]

    with h5py.File(data / "main_data.hdf5", "r") as file:
        for name in sorted(file, key=natural_order):
            group = file[name]
            leaves = _leaves(space, group["observations"], child)
            mask = group.get("infos/action_mask")
            yield Episode(
                name.removeprefix("episode_"),
                np.hstack([as_rows(load(leaf)) for leaf in leaves]),
                load(group["actions"]),
                None if mask is None else load(mask),
            )


def _arrow_episodes(data: Path, space: Space) -> Iterator[Episode]:
    with needing("datasets", "Reading a Minari dataset"):
        import pyarrow.dataset

    names = [folder.name for folder in data.iterdir() if folder.name.isdecimal()]
    for name in sorted(names, key=natural_order):
        files = sorted(map(str, (data / name).glob("part-*")), key=natural_order)
        table = pyarrow.dataset.dataset(files, format=Path(files[0]).suffix[1:]).to_table()
        observations = table["observations"].combine_chunks()
        leaves = _leaves(space, observations, lambda struct, key: struct.field(str(key)))
        columns, mask = table.flatten(), "infos.action_mask"
        yield Episode(
            name,
            np.hstack([_to_rows(leaf) for leaf in leaves]),
            _to_rows(table["actions"].combine_chunks())[:-1],  # The last is padding.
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


def _leaves(space: Space, node: Any, child: Callable[[Any, Any], Any]) -> list[Any]:
    """The parts of tuple and dictionary observations, in the order of their space."""
    if "subspaces" not in space:
        return [node]
    parts = space["subspaces"]
    keyed = parts.items() if isinstance(parts, dict) else enumerate(parts)
    return [leaf for key, part in keyed for leaf in _leaves(part, child(node, key), child)]


def _to_rows(column: Any) -> NDArray[Any]:
    """An Arrow array of values, or of nested lists of them, with each entry as one row."""
    steps = len(column)
    while hasattr(column, "value_lengths"):
        if len(column.value_lengths().unique()) > 1:
            raise ValueError("its steps differ in their number of values")
        column = column.flatten()
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(steps, -1 if steps else 1)

"""Which files a path stands for, and in which layout each is."""

import os
import re
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path

from shail.data.readers.runs import RUN_PAIRS
from shail.data.readers.text import COMPRESSIONS
from shail_protocol.errors import ShailError, listing


class Kind(Enum):
    TABLE = auto()
    WORKBOOK = auto()
    PARQUET = auto()
    JSON_LINES = auto()
    FRAME = auto()
    """In memory."""
    NPY = auto()
    NPZ = auto()
    MINARI = auto()
    IMITATION = auto()
    RUN = auto()
    RUN_TABLE = auto()
    """A run's pairs, named as a file."""


type Source = tuple[Kind, Path]

_KINDS = {
    ending: kind
    for kind, endings in (
        (Kind.TABLE, (".csv", ".tsv")),
        (Kind.NPZ, (".npz",)),
        (Kind.WORKBOOK, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
        (Kind.PARQUET, (".parquet",)),
        (Kind.JSON_LINES, (".jsonl", ".ndjson")),
        (Kind.NPY, (".npy",)),
    )
    for ending in endings
}
"""Of the files of one name in a folder, only that with the first of these endings is read."""
_PLAIN_TEXT = (".txt", ".dat")
_REMEDIES = {
    (".pkl", ".pickle", ".pt", ".pth"): "is a pickle, which could run any code and is never read",
    (".json", ".h5", ".hdf5", ".arrow", ".numbers", ".tar", ".tgz"): (
        "is in a layout that shail does not read"
    ),
}


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that puts episode_2 before episode_10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def find_sources(path: Path, note: Callable[[str], None]) -> list[Source]:
    path = path.expanduser()
    path.stat()
    if path.is_dir():
        return _search(path, note)
    suffix = _unpacked(path).suffix.lower()
    if suffix in (".hdf5", ".arrow") and (dataset := _dataset(path.parent)):
        return [dataset]
    if path.name == RUN_PAIRS and _is_run(path.parent):
        return [(Kind.RUN_TABLE, path)]
    for suffixes, cause in _REMEDIES.items():
        if suffix in suffixes:
            raise ShailError(
                f"{path} {cause}. Save the steps as CSV, or with "
                "numpy.savez(file, obs=..., actions=...)."
            )
    if suffix in _KINDS and not _kind_of(path):
        raise ShailError(f"{path} is compressed, as only CSV and JSON Lines may be. Unpack it.")
    return [(_kind_of(path) or Kind.TABLE, path)]


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def _kind_of(path: Path) -> Kind | None:
    kind = _KINDS.get(_unpacked(path).suffix.lower())
    return kind if kind in (Kind.TABLE, Kind.JSON_LINES) or _unpacked(path) == path else None


def _copies(files: list[Path]) -> set[Path]:
    """Those that are likely another saved again, as log.xlsx and log.csv.gz are beside log.csv."""

    def rank(file: Path) -> tuple[int, str]:
        return list(_KINDS).index(_unpacked(file).suffix.lower()), file.name

    readable = sorted(filter(_kind_of, files), key=rank, reverse=True)
    return set(readable) - set({_unpacked(file).stem: file for file in readable}.values())


def _dataset(folder: Path) -> Source | None:
    """What a folder holds, if it is all one thing."""
    for data in folder / "data", folder:
        if (data / "metadata.json").is_file() and (
            (data / "main_data.hdf5").is_file() or any(data.glob("[0-9]*/part-0.*"))
        ):
            return Kind.MINARI, data
    if (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file():
        return Kind.IMITATION, folder
    return None


def _is_run(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("settings.json", "policy.json", RUN_PAIRS))


def _search(top: Path, note: Callable[[str], None]) -> list[Source]:
    sources: list[Source] = []
    runs: list[Path] = []
    others: list[Path] = []
    for name, folders, files in os.walk(top, onerror=_fail):
        folder = Path(name)
        if _is_run(folder):
            runs.append(folder)
            folders.clear()
            continue
        if dataset := _dataset(folder):
            sources.append(dataset)
            folders.clear()
            continue
        folders[:] = _visible(folders)
        others += [folder / link for link in folders if (folder / link).is_symlink()]
        copies = _copies(paths := list(map(folder.joinpath, _visible(files))))
        for file in paths:
            if (kind := _kind_of(file)) and file not in copies:
                sources.append((kind, file))
            else:
                others.append(file)
    if not sources:  # Beside other demonstrations, plain text is more likely to be notes.
        sources = [(Kind.TABLE, file) for file in others if file.suffix.lower() in _PLAIN_TEXT]
        others = [file for file in others if file.suffix.lower() not in _PLAIN_TEXT]
    if sources:  # Runs beside them were trained on them, and hold copies.
        others += runs
    elif not (sources := [(Kind.RUN, run) for run in runs]):
        raise ShailError(
            f"{top} holds no demonstrations. Give a folder with tables, workbooks or arrays, "
            "a Minari dataset, or imitation's trajectories."
        )
    if others:
        note(f"Not read in {top}: {listing(str(file.relative_to(top)) for file in others)}")
    return sources


def _visible(names: list[str]) -> list[str]:
    """Without hidden files, and what archivers and spreadsheets leave behind."""
    return sorted((n for n in names if not n.startswith((".", "~$", "__"))), key=natural_order)


def _fail(error: OSError) -> None:
    raise error

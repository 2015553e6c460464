"""An experiment's folder: its settings, a file for each finished cell, and `results.csv`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from shail.common.storage import format_version_of, read_json, staged, write_csv, write_json
from shail.experiments.description import Cell
from shail.experiments.jobs import Row
from shail_protocol.errors import ShailError, listing

SETTINGS, CELLS, RESULTS, PLOT = "experiment.json", "cells", "results.csv", "curves.png"
HEADER = "experiment", "method", "pairs", "repeat", "status"
"""How `results.csv` begins, in every version."""


class _Stored(Struct):
    settings: dict[str, Any]


class Folder:
    """It holds the results of one choice of settings, and never of two."""

    def __init__(self, path: Path, settings: Mapping[str, Any], force: bool) -> None:
        """Refuses what cannot be resumed, and writes nothing yet."""
        self.path, self._settings, self._force = path, dict(settings), force
        if path.is_file():
            raise ShailError(f"{path} is a file. Give -o a folder.")
        refuse_foreign(path / RESULTS, starts_with_header(path / RESULTS, HEADER))
        is_ours = any(self._cell_files()) or self._has_settings()
        for name in SETTINGS, PLOT:
            refuse_foreign(path / name, is_ours)
        if force:
            return
        if (path / SETTINGS).exists():
            earlier = read_json(path / SETTINGS, _Stored).settings
            if changed := [k for k, v in settings.items() if earlier.get(k, v) != v]:
                raise ShailError(
                    f"{path} holds results made with other settings: {listing(changed)} changed. "
                    "Choose another folder with -o, or pass --force to start over."
                )
            self._settings = earlier | self._settings
        elif is_ours or (path / RESULTS).exists():
            raise ShailError(
                f"{path} holds results with no {SETTINGS}. Choose another folder with -o, or "
                "pass --force to replace them."
            )

    def begin(self) -> None:
        """Store the settings. With `force`, first discard the earlier results."""
        if self._force:
            for file in list(self._cell_files()):
                file.unlink()
            for file in self.path / RESULTS, self.path / PLOT:
                if file.exists():
                    file.write_bytes(b"")  # Deleting it would lose its permissions.
        with staged(self.path / SETTINGS) as draft:
            write_json(draft, _Stored(self._settings))

    def load(self, cell: Cell) -> Row | None:
        """None if the cell is still to do, as it is if its file was damaged."""
        try:
            return read_json(self._file(cell), Row)
        except ShailError:
            return None

    def save(self, row: Row) -> None:
        with staged(self._file(row.cell)) as draft:
            write_json(draft, row)

    def _file(self, cell: Cell) -> Path:
        method = cell.method.replace(":", "@")
        return self.path / CELLS / f"{method}.{cell.pairs}.{cell.repeat}.json"

    def _cell_files(self) -> Iterator[Path]:
        """Those that we wrote: each holds the cell that it is named after."""
        for file in (self.path / CELLS).glob("*.*.*.json"):
            with suppress(ShailError):
                if self._file(read_json(file, Row).cell) == file:
                    yield file

    def _has_settings(self) -> bool:
        return format_version_of(self.path / SETTINGS) is not None


def starts_with_header(path: Path, columns: Sequence[str]) -> bool:
    """Whether this is a table of ours, or one that `Folder.begin` has emptied."""
    header = ",".join(columns).encode()
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(header)) in (header, b"")
    return False


def refuse_foreign(path: Path, is_ours: bool) -> None:
    """Not even --force replaces a file that only shares its name with one of ours."""
    if path.exists() and not is_ours:
        raise ShailError(
            f"{path} was not written by this kind of experiment. Move it, or choose another "
            "folder with -o."
        )


def write_results(path: Path, rows: Mapping[str, Sequence[Row]]) -> None:
    """`rows` are by experiment."""
    lines = ([name, *astuple(row)] for name, own in rows.items() for row in own)
    write_csv(path, [["experiment", *Row.__struct_fields__], *lines])

"""Demonstrations from users' files. `docs/demonstrations.md` gives the layouts."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from shail.common.storage import PathLike
from shail.data.demonstrations import Demonstrations
from shail.data.demonstrations import HasEnvironment as HasEnvironment
from shail.data.readers.archives import read_npz
from shail.data.readers.arrays import read_npy
from shail.data.readers.columns import Matcher
from shail.data.readers.datasets import read_imitation, read_minari
from shail.data.readers.folders import Kind, find_sources
from shail.data.readers.frames import is_frame, read_frame, read_json_lines, read_parquet
from shail.data.readers.limits import require_within_limits
from shail.data.readers.runs import read_run, read_run_table
from shail.data.readers.tables import MissingValues, Reading
from shail.data.readers.text import read_text
from shail.data.readers.workbooks import read_workbook
from shail_protocol.errors import ShailError

_FRAME = "the data frame"

type Frame = Any
"""Of pandas, Polars or PyArrow."""


def load_demonstrations(
    path: PathLike | Frame | Iterable[PathLike | Frame],
    sim: HasEnvironment,
    columns: str | Sequence[str] | None = None,
    *,
    sheet: str | None = None,
    skip_incomplete: bool = False,
    like: Demonstrations | None = None,
    note: Callable[[str], None] = lambda text: None,
) -> Demonstrations:
    """Read files, folders of them, and pandas or Polars frames.

    `columns`, `sheet` and `skip_incomplete` are the flags of those names. A table with the same
    names as one that `like` came from is matched as that was. `note` is told what the user should
    check: columns that were taken in order, and rows and files that were passed over.
    """
    if not hasattr(sim, "environment"):
        raise ShailError(f"sim is a {type(sim).__name__}. Give what shail.connect(ENV) gives.")
    given = _listed(path)
    matcher = Matcher(sim.environment, columns, note, like.columns if like else ())
    reading = Reading(matcher, sheet, skip_incomplete)
    logs: list[Demonstrations] = []
    runs: list[Demonstrations] = []
    pairs, gaps = 0, list[str]()
    try:
        for kind, source in _each_once(given, note):
            try:
                part = _read(kind, source, sim, reading)
            except MissingValues as missing:
                gaps += missing.counts
                continue
            part.require_fit(sim.environment)
            (runs if kind in (Kind.RUN, Kind.RUN_TABLE) else logs).append(part)
            pairs += len(part)
            name = _FRAME if kind is Kind.FRAME else source
            require_within_limits(name, pairs, pairs * part.features.shape[1])
    except OSError as error:
        raise ShailError(
            f"Cannot read {error.filename or given[0]}: {error.strerror or error}. "
            "Give a file or a folder of demonstrations."
        ) from None
    if gaps:
        raise MissingValues(*gaps)
    # A run holds copies, perhaps of pairs that another run or a log has too.
    return reduce(
        Demonstrations.extended, runs + ([Demonstrations.join(logs)] if logs[1:] else logs)
    )


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _listed(given: Any) -> list[Any]:
    is_one = _is_path(given) or is_frame(given) or not isinstance(given, Iterable)
    if not (sources := [given] if is_one else list(given)):
        raise ShailError("No demonstration file was named. Give at least one.")
    for source in sources:
        if not (_is_path(source) or is_frame(source)):
            raise ShailError(
                f"Cannot load a {type(source).__name__}. Give a path or a data frame, collect a "
                "lazy frame first, or give arrays to shail.Demonstrations."
            )
    return sources


def _each_once(given: list[Any], note: Callable[[str], None]) -> list[tuple[Kind, Any]]:
    """A file may be named twice: itself and in its folder, or through a link."""
    sources: dict[Path | int, tuple[Kind, Any]] = {}
    for one in given:
        if is_frame(one):
            sources[id(one)] = Kind.FRAME, one
            continue
        for kind, path in find_sources(Path(one), note):
            if path.resolve() in sources:
                note(f"{path} is named more than once, and is read once.")
            sources.setdefault(path.resolve(), (kind, path))
    return list(sources.values())


def _read(kind: Kind, source: Any, sim: HasEnvironment, reading: Reading) -> Demonstrations:
    match kind:
        case Kind.TABLE:
            return read_text(source, reading)
        case Kind.WORKBOOK:
            return read_workbook(source, reading)
        case Kind.PARQUET:
            return read_parquet(source, reading)
        case Kind.JSON_LINES:
            return read_json_lines(source, reading)
        case Kind.FRAME:
            return read_frame(source, _FRAME, reading)
        case Kind.NPY:
            return read_npy(source, reading)
        case Kind.NPZ:
            return read_npz(source, sim, reading.matcher.note)
        case Kind.MINARI:
            return read_minari(source, sim)
        case Kind.IMITATION:
            return read_imitation(source, sim)
        case Kind.RUN:
            return read_run(source, reading.matcher)
        case Kind.RUN_TABLE:
            return read_run_table(source, reading.matcher)

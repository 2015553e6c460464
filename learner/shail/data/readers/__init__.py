"""Demonstrations from users' files. `docs/demonstrations.md` gives the layouts."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from pathlib import Path

from shail.common.storage import PathLike
from shail.data.demonstrations import Demonstrations
from shail.data.demonstrations import HasEnvironment as HasEnvironment
from shail.data.readers.archives import read_npz
from shail.data.readers.columns import Matcher
from shail.data.readers.datasets import read_imitation, read_minari
from shail.data.readers.folders import Kind, Source, find_sources
from shail.data.readers.limits import require_within_limits
from shail.data.readers.runs import read_run, read_run_table
from shail.data.readers.tables import read_table
from shail_protocol.errors import ShailError


def load_demonstrations(
    path: PathLike | Iterable[PathLike],
    sim: HasEnvironment,
    columns: str | Sequence[str] | None = None,
    *,
    like: Demonstrations | None = None,
    note: Callable[[str], None] = lambda text: None,
) -> Demonstrations:
    """Read tables, `.npz` files, Minari datasets, imitation's trajectories, and folders of them.

    `columns` says which columns of a table to use, as `--columns` does. A table with the same
    names as one that `like` came from is matched as that was. `note` is told what the user should
    check: columns that were taken in order, and files that were passed over.
    """
    if not hasattr(sim, "environment"):
        raise ShailError(f"sim is a {type(sim).__name__}. Give what shail.connect(ENV) gives.")
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise ShailError("No demonstration file was named. Give at least one.")
    matcher = Matcher(sim.environment, columns, note, like.columns if like else ())
    logs: list[Demonstrations] = []
    runs: list[Demonstrations] = []
    pairs = 0
    try:
        for kind, source in _each_once(paths, note):
            part = _read(kind, source, sim, matcher)
            part.require_fit(sim.environment)
            (runs if kind in (Kind.RUN, Kind.RUN_TABLE) else logs).append(part)
            pairs += len(part)
            require_within_limits(source, pairs, pairs * part.features.shape[1])
    except OSError as error:
        raise ShailError(
            f"Cannot read {error.filename or paths[0]}: {error.strerror or error}. "
            "Give a file or a folder of demonstrations."
        ) from None
    # A run holds copies, perhaps of pairs that another run or a log has too.
    return reduce(
        Demonstrations.extended, runs + ([Demonstrations.join(logs)] if logs[1:] else logs)
    )


def _each_once(paths: Sequence[PathLike], note: Callable[[str], None]) -> list[Source]:
    """A file may be named twice: itself and in its folder, or through a link."""
    sources: dict[Path, Source] = {}
    for kind, path in (found for one in paths for found in find_sources(Path(one), note)):
        if path.resolve() in sources:
            note(f"{path} is named more than once, and is read once.")
        sources.setdefault(path.resolve(), (kind, path))
    return list(sources.values())


def _read(kind: Kind, path: Path, sim: HasEnvironment, matcher: Matcher) -> Demonstrations:
    match kind:
        case Kind.TABLE:
            return read_table(path, matcher)
        case Kind.NPZ:
            return read_npz(path, sim, matcher.note)
        case Kind.MINARI:
            return read_minari(path, sim)
        case Kind.IMITATION:
            return read_imitation(path, sim)
        case Kind.RUN:
            return read_run(path, matcher)
        case Kind.RUN_TABLE:
            return read_run_table(path, matcher)

"""Demonstrations from users' files. `docs/demonstrations.md` gives the layouts."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from shail.common.storage import PathLike
from shail.data.demonstrations import Demonstrations
from shail.data.demonstrations import HasEnvironment as HasEnvironment
from shail.data.readers.archives import read_npz
from shail.data.readers.columns import Matcher
from shail.data.readers.datasets import read_imitation, read_minari
from shail.data.readers.folders import Kind, find_sources
from shail.data.readers.limits import require_within_limits
from shail.data.readers.tables import read_table
from shail_protocol.errors import ShailError

_ARRAY_READERS = {Kind.NPZ: read_npz, Kind.MINARI: read_minari, Kind.IMITATION: read_imitation}


def load_demonstrations(
    path: PathLike | Iterable[PathLike],
    sim: HasEnvironment,
    columns: str | Sequence[str] | None = None,
    *,
    note: Callable[[str], None] = lambda text: None,
) -> Demonstrations:
    """Read tables, `.npz` files, Minari datasets, imitation's trajectories, and folders of them.

    `columns` says which columns of a table to use, as `--columns` does. `note` is told what
    the user should check: columns that were taken in order, and files that were passed over.
    """
    if not hasattr(sim, "environment"):
        raise ShailError(f"sim is a {type(sim).__name__}. Give what shail.connect(ENV) gives.")
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise ShailError("No demonstration file was named. Give at least one.")
    matcher, parts, pairs = Matcher(sim.environment, columns, note), [], 0
    try:
        for kind, source in [found for one in paths for found in find_sources(Path(one), note)]:
            if kind is Kind.TABLE:
                part = read_table(source, matcher)
            else:
                part = _ARRAY_READERS[kind](source, sim)
            part.require_fit(sim.environment)
            parts.append(part)
            pairs += len(part)
            require_within_limits(source, pairs, pairs * part.features.shape[1])
    except OSError as error:
        raise ShailError(
            f"Cannot read {error.filename or paths[0]}: {error.strerror or error}. "
            "Give a file or a folder of demonstrations."
        ) from None
    return parts[0] if len(parts) == 1 else Demonstrations.join(parts)

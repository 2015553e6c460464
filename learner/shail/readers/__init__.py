"""Demonstrations from users' files."""

import csv
from pathlib import Path
from typing import Protocol

import numpy as np

from shail.demonstrations import Demonstrations
from shail.storage import PathLike
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, listing


class HasEnvironment(Protocol):
    """A simulator, or a run's settings."""

    @property
    def environment(self) -> Environment: ...


def load_demonstrations(path: PathLike, sim: HasEnvironment) -> Demonstrations:
    """Read a CSV file with a column for each feature, `action`, and optionally `episode`."""
    environment = sim.environment
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    if not rows:
        raise ShailError(f"{path} holds no steps.")
    if missing := [name for name in [*environment.feature_names, "action"] if name not in rows[0]]:
        raise ShailError(f"{path} lacks the columns {listing(missing)}.")
    features = np.array([[row[name] for name in environment.feature_names] for row in rows], float)
    actions = np.array([row["action"] for row in rows], float)
    return Demonstrations(features, actions, np.array([int(row.get("episode", 0)) for row in rows]))

"""Simulations served in this process, on a free loopback port."""

import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from desk import connected


@contextmanager
def hosted(simulation):
    """A connection to a Simulation, or to the environment of that name."""
    name = simulation if isinstance(simulation, str) else "hosted:it"
    sys.modules["hosted"] = SimpleNamespace(it=simulation)
    try:
        with connected(name) as sim:
            yield sim
    finally:
        sys.modules.pop("hosted", None)


def example(name):
    """A module of examples/decisions."""
    folder = Path(__file__).parents[1] / "examples" / "decisions"
    with patch.object(sys, "path", [str(folder), *sys.path]):
        return import_module(name)

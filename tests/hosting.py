"""Simulations served in this process, on a free loopback port."""

import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import shail
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server


@contextmanager
def hosted(simulation):
    """A connection to a Simulation, or to the environment of that name."""
    name = simulation if isinstance(simulation, str) else "hosted:it"
    sys.modules["hosted"] = SimpleNamespace(it=simulation)
    running = start_server(find_builders([name], {}))
    try:
        with shail.connect(name, running.address) as sim:
            yield sim
    finally:
        running.server.stop(0).wait()
        sys.modules.pop("hosted", None)


def example(name):
    """A module of examples/decisions."""
    folder = Path(__file__).parents[1] / "examples" / "decisions"
    with patch.object(sys, "path", [str(folder), *sys.path]):
        return import_module(name)

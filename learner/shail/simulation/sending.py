"""A simulator that has no module, such as one of a notebook's cell, on its way to its process.

It is pickled only into the standard input of a process that shail has just started.
"""

import io
import pickle
import re
import sys
from typing import Any

import cloudpickle

from shail_protocol.errors import ShailError
from shail_protocol.plugins import SENT


def name_of(simulator: Any) -> str:
    """Of a function that makes an environment, or of a `Simulation`."""
    if hasattr(simulator, "step") and not isinstance(simulator, type):
        raise ShailError(
            "connect got an environment, and shail needs several of them. Give a function that "
            "makes one, such as lambda: gymnasium.make(...)."
        )
    function = getattr(simulator, "run", simulator)
    if not callable(function):
        raise ShailError(
            f"connect got a {type(simulator).__name__}. Give an environment's name, a function "
            "that makes a Gymnasium environment, or a shail_simulator.Simulation."
        )
    return SENT + re.sub(r"\W", "", getattr(function, "__name__", "function"))


def parcel_of(simulator: Any) -> bytes:
    """Two pickles: where to find the modules that it uses, and then itself."""
    file = io.BytesIO()
    pickle.dump(sys.path, file)
    try:
        _Pickler(file).dump(simulator)
    except Exception as error:
        raise ShailError(
            f"{name_of(simulator)} cannot be sent to the simulator's process: {error}. Create "
            "files, connections and the like inside the function, and not in a global that it uses."
        ) from error
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value).__name__ == "lazy_import":  # Python 3.15's, of a name that is yet unused.
            return _same, (value.resolve(),)
        return super().reducer_override(value)


def _same(value: Any) -> Any:
    return value

"""The user's own code, named as `module:name`.

Pass this only what the user typed, or wrote in an experiment file. A name from a run folder, a
demonstration file, a server or a client must never reach it.
"""

import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from shail_protocol.errors import ShailError, UnknownNameError, UserCodeError

SENT = "python:"
"""Starts the name of a simulator that `shail.connect` was given as an object."""


def names_code(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", text))


def imports_code(environment: str) -> bool:
    """Whether hosting this environment imports a module that its name gives."""
    return ":" in environment.removeprefix("gym:")


def load_module(name: str) -> ModuleType:
    """An installed module, or one in the current folder."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(name)
    except Exception as error:
        raise ShailError(
            f"Importing {name} failed with {type(error).__name__}: {error}. "
            "Run shail in the folder that holds the module, or mend the module."
        ) from error


def load_code(text: str) -> Any:
    module_name, name = text.split(":")
    module = load_module(module_name)
    if not hasattr(module, name):
        public = [found for found in vars(module) if not found.startswith("_")]
        raise UnknownNameError.among(f"name in {module_name}", name, public)
    return getattr(module, name)


@contextmanager
def blamed_on(culprit: str) -> Iterator[None]:
    """Around a call of the user's code: an exception in it becomes a message with its place."""
    try:
        yield
    except ShailError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise UserCodeError(
            f"{culprit} raised {type(error).__name__} at {Path(place.filename).name}, "
            f"line {place.lineno}: {error}"
        ) from error

"""Optional dependencies."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from shail_protocol.errors import ShailError

LAST_PYTHON = {"h5py": (3, 14), "onnxruntime": (3, 14)}
"""Libraries with no build for later Pythons, where the extras leave them out."""


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an extra: a missing one gets the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = str(error.name)
        raise ShailError(f"{purpose} needs {library}. {_remedy(library, extra)}") from None


def _remedy(library: str, extra: str) -> str:
    running = sys.version_info[:2]
    last = LAST_PYTHON.get(library, running)
    if running <= last:
        return f"Install it with: pip install 'shail[{extra}]'"
    return (
        f"It had no build for Python {running[0]}.{running[1]} when this shail was released. "
        f"Install shail[{extra}] under Python {last[0]}.{last[1]}, or see if it has one now: "
        f"pip install --only-binary :all: {library}"
    )

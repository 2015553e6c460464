"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from shail_protocol.errors import ShailError


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """Around the imports of an extra: a missing one gets the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ShailError(
            f"{purpose} needs {error.name}. Install it with: pip install 'shail[{extra}]'"
        ) from None

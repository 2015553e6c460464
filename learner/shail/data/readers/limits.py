"""What every reader refuses: too much, nothing at all, and a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager

from shail.data.demonstrations import MOST_PAIRS
from shail.data.readers.blocks import Name
from shail_protocol.errors import LimitError, ShailError

MOST_VALUES = 2 * 10**8
"""Pairs times features: 1.6 GB in memory."""
MOST_BYTES = 4 * 10**9
"""Of a table, or of an unpacked array."""
MOST_COLUMNS = 10**5


def require_within_limits(
    path: Name, pairs: int = 0, values: int = 0, size: int = 0, columns: int = 0
) -> None:
    for found, most, unit in (
        (pairs, MOST_PAIRS, "pairs"),
        (values, MOST_VALUES, "values of features"),
        (size, MOST_BYTES, "bytes"),
        (columns, MOST_COLUMNS, "columns"),
    ):
        if found > most:
            raise LimitError(
                f"With {path}, the demonstrations pass the limit of {most:,} {unit}. Use fewer."
            )


def no_steps(path: Name) -> ShailError:
    return ShailError(f"{path} holds no steps. Give a file with at least one state and action.")


@contextmanager
def decoding(path: Name, layout: str) -> Iterator[None]:
    """Around a library's reading of a binary file, which a damaged one can fail in any way."""
    try:
        yield
    except ShailError, PermissionError:
        raise
    except Exception as error:
        raise ShailError(
            f"{path} is damaged, or is not {layout} ({type(error).__name__}: {str(error)[:200]}). "
            "Save or copy it again."
        ) from None

"""Most of a short command's time goes to importing its libraries."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports() -> Iterator[None]:
    """What imports make lasts for good, so spare the garbage collector from ever searching it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

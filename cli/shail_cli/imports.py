"""Most of a short command's time goes to importing its libraries."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Around the learner's imports, once its private simulator has been started."""
    # The learner uses BLAS on one thread, and idle ones would spin while that simulator loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What imports make lasts for good, so the collector need not search it, now or at exit.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

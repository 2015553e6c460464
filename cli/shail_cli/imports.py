"""Most of a short command's time goes to importing its libraries."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

_STATS = "scipy.stats"
_IMPORTED_BY_NAME = "gmean", "rankdata", "spearmanr"
"""The functions that scikit-learn takes from there as it loads."""


@contextmanager
def heavy_imports() -> Iterator[None]:
    """Around the learner's imports, once its private simulator has been started."""
    # The learner uses BLAS on one thread, and idle ones would spin while that simulator loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # What imports make lasts for good, so the collector need not search it, now or at exit.
    gc.disable()
    sys.modules.setdefault(_STATS, _DeferredStats())
    try:
        yield
    finally:
        _withdraw_deferred_stats()
        gc.freeze()
        gc.enable()


class _DeferredStats(ModuleType):
    """Stands in for `scipy.stats`, and loads it on first use.

    scikit-learn spends half of its import on that module, and logistic regression never uses it.
    """

    def __init__(self) -> None:
        super().__init__(_STATS)
        self.__path__ = [f"{folder}/stats" for folder in import_module("scipy").__path__]

    def __getattr__(self, name: str) -> Any:
        if name in _IMPORTED_BY_NAME:
            return lambda *arguments, **options: _from_stats(name)(*arguments, **options)
        return _from_stats(name)


def _from_stats(name: str) -> Any:
    _withdraw_deferred_stats()
    return getattr(import_module(_STATS), name)


def _withdraw_deferred_stats() -> None:
    if isinstance(sys.modules.get(_STATS), _DeferredStats):
        del sys.modules[_STATS]

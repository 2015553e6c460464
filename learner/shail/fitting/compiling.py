"""How the learner uses JAX. Importing this takes a second, so only what needs a network does."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import jax
import numpy as np

from shail.policies.distributions import Distribution

jax.tree_util.register_dataclass(Distribution, ["centre", "scale", "spreads"], ["space", "gates"])


def compiled[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """In float32, on one thread of the CPU, so that a seed fixes the result.

    Networks this small gain nothing from more. A call returns at once, and its work goes on in the
    background until `finished` waits for it.
    """
    jitted = jax.jit(function, compiler_options={"xla_cpu_multi_thread_eigen": False})

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.default_device(jax.devices("cpu")[0]), jax.enable_x64(False):
            result: Result = jitted(*arguments, **keywords)
        return result

    return call


def finished[Tree](tree: Tree) -> Tree:
    """What a compiled function gave, as NumPy arrays."""
    found: Tree = jax.tree.map(np.asarray, tree)
    return found


def single(tree: Any) -> Any:
    """With every array in float32."""
    return jax.tree.map(lambda array: np.asarray(array, np.float32), tree)


def blend(old: Any, new: Any, share: Any) -> Any:
    """One step of a running average."""
    return jax.tree.map(lambda a, b: a + share * (b - a), old, new)


def _keep_compiled_code() -> None:
    """In the user's cache folder, unless they have chosen a place for JAX's cache."""
    if jax.config.jax_compilation_cache_dir is None:
        with suppress(OSError, RuntimeError):
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shail")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


_keep_compiled_code()

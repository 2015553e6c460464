"""A function that makes a Gymnasium environment, as if it had been registered."""

import re
from annotationlib import Format
from collections.abc import Callable
from inspect import signature
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from shail_protocol.errors import ShailError


def spec_of(name: str, function: Callable[..., Any]) -> EnvSpec:
    """Options go to its parameters. If `render_mode` is none of them, it is set afterwards."""
    declared = signature(function, annotation_format=Format.FORWARDREF)

    def make(**keywords: Any) -> gymnasium.Env[Any, Any]:
        mode = None if "render_mode" in declared.parameters else keywords.pop("render_mode", None)
        try:
            declared.bind(**keywords)
        except TypeError as error:
            raise ShailError(
                f"{name} cannot be called to make an environment: {error}. Give that as an "
                "option, or name a shail_simulator.Simulation."
            ) from None
        env = function(**keywords)
        if not isinstance(env, gymnasium.Env):
            raise ShailError(f"{name} gave a {type(env).__name__}. Return one gymnasium.Env.")
        if mode:
            env.unwrapped.render_mode = mode
        return env

    make.__signature__ = declared  # type: ignore[attr-defined]
    return EnvSpec(re.sub(r"\W", "_", name.partition(":")[2]), make, order_enforce=False)

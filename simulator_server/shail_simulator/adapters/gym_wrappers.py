"""What the wrappers around a Gymnasium environment mean for its episodes."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from shail_protocol.errors import ShailError

type Env = gymnasium.Env[Any, Any]

_ADDED_BY_MAKE = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
_DRIFTING = {wrappers.NormalizeObservation: "features", wrappers.NormalizeReward: "rewards"}


def layers(env: Env) -> Iterator[Env]:
    """From the outermost wrapper to the environment itself."""
    yield env
    while isinstance(env, gymnasium.Wrapper):
        yield (env := env.env)


def is_bare(env: Env) -> bool:
    """Whether it has no wrappers but those that `gymnasium.make` adds to any environment."""
    return all(type(layer) in _ADDED_BY_MAKE for layer in list(layers(env))[:-1])


def time_limit(env: Env) -> int | None:
    """The steps after which a TimeLimit is sure to have ended an episode.

    A wrapper with a `step` of the user's own may outlast a limit beneath it.
    """
    limits = []
    for layer in layers(env):
        if not type(layer).step.__module__.startswith("gymnasium."):
            break
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(int(layer._max_episode_steps))
    return min(limits, default=None)


def refuse_running_statistics(name: str, env: Env) -> None:
    for layer in layers(env):
        for kind, scaled in _DRIFTING.items():
            if isinstance(layer, kind) and layer.update_running_mean:  # type: ignore[attr-defined]
                raise ShailError(
                    f"{name} is wrapped in {kind.__name__}, whose statistics drift from episode "
                    f"to episode. Remove it: shail scales {scaled} itself."
                )

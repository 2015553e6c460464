"""Where a Gymnasium environment's options go: to its constructor, or else to its reset."""

from collections.abc import Iterator, Mapping
from inspect import Parameter, signature
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from shail_simulator.outside.options import parse, permitted

FRAMES = {"render_mode": "rgb_array"}
"""The one option that any client may set."""


def settle(operator: Mapping[str, str], client: Mapping[str, str]) -> dict[str, Any]:
    frames = FRAMES if FRAMES.items() <= client.items() else {}
    return {key: parse(text) for key, text in permitted({**operator, **frames}, client).items()}


def split(spec: EnvSpec, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The constructor's keyword arguments, and the options of `reset`."""
    entry = spec.entry_point
    creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
    parameters = signature(creator).parameters
    takes_any = any(found.kind is Parameter.VAR_KEYWORD for found in parameters.values())
    known = {*parameters, "max_episode_steps", "render_mode"}
    keywords = {key: value for key, value in options.items() if takes_any or key in known}
    return keywords, {key: value for key, value in options.items() if key not in keywords}


class Watched(dict[str, Any]):
    """Options for `reset` that note which of them it reads, so that a misspelt one is refused."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.unread = set(options)

    def __getitem__(self, key: str) -> Any:
        self.unread.discard(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.unread.discard(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self.unread.discard(key)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:
        # With this defined, `**options` and copies go through `__getitem__`.
        return super().__iter__()

    def items(self) -> Any:
        self.unread.clear()
        return super().items()

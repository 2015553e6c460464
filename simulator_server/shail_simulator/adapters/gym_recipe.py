"""How to make a Gymnasium environment: which options go to its constructor, and which to reset."""

from annotationlib import Format
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from shail_simulator.adapters.gym_spaces import Path
from shail_simulator.adapters.options import parse, permitted

FRAMES = {"render_mode": "rgb_array"}
"""The one option that any client may set."""


@dataclass
class Recipe:
    spec: EnvSpec
    keywords: dict[str, Any]
    reset_options: dict[str, Any]
    info_paths: dict[str, Path] = field(default_factory=dict)
    """Where in `info` each signal is."""

    @classmethod
    def of(cls, spec: EnvSpec, operator: Mapping[str, str], client: Mapping[str, str]) -> Recipe:
        """From the options that the operator set, and those that a client asks for."""
        frames = FRAMES if FRAMES.items() <= client.items() else {}
        entry = spec.entry_point
        creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
        parameters = signature(creator, annotation_format=Format.FORWARDREF).parameters
        takes_any = any(found.kind is Parameter.VAR_KEYWORD for found in parameters.values())
        known = {*parameters, "max_episode_steps", "render_mode"}
        recipe = cls(spec, {}, {})
        for key, text in permitted({**operator, **frames}, client).items():
            options = recipe.keywords if takes_any or key in known else recipe.reset_options
            options[key] = parse(text)
        return recipe

    def make(self) -> gymnasium.Env[Any, Any]:
        # The batch keeps the horizon and the order of calls, so those wrappers only cost time.
        spec = replace(self.spec, order_enforce=False, disable_env_checker=True)
        keywords: dict[str, Any] = self.keywords | {"max_episode_steps": -1}
        return gymnasium.make(spec, **keywords)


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

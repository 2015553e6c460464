"""How to make a Gymnasium environment: which options go to its constructor, and which to reset."""

from annotationlib import Format
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from inspect import Parameter, signature
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from shail_simulator.adapters.gym_spaces import Path
from shail_simulator.options import parse, read_option

MOST_BATCH = 4096


@dataclass
class Recipe:
    spec: EnvSpec
    keywords: dict[str, Any] = field(default_factory=dict)
    reset_options: dict[str, Any] = field(default_factory=dict)
    max_batch: int | None = None
    info_keys: list[Path] = field(default_factory=list)
    """Signals that the options name, since a trial may not come across them."""
    info_paths: dict[str, Path] = field(default_factory=dict)
    """Where in `info` each signal is."""

    @classmethod
    def of(cls, spec: EnvSpec, options: Mapping[str, str]) -> Recipe:
        entry = spec.entry_point
        creator: Any = load_env_creator(entry) if isinstance(entry, str) else entry
        parameters = signature(creator, annotation_format=Format.FORWARDREF).parameters
        takes_any = any(found.kind is Parameter.VAR_KEYWORD for found in parameters.values())
        recipe = cls(spec)
        for key, text in options.items():
            if key == "max_episode_steps":
                recipe.keywords[key] = _time_limit(text)
            elif key in parameters or key == "render_mode":
                recipe.keywords[key] = parse(text)
            elif key == "max_batch":
                recipe.max_batch = read_option(key, text, int, 1, MOST_BATCH)
            elif key == "info_keys":
                recipe.info_keys = [tuple(path.strip().split(".")) for path in text.split(",")]
            elif takes_any and not key.startswith("reset."):
                recipe.keywords[key] = parse(text)
            else:
                recipe.reset_options[key.removeprefix("reset.")] = parse(text)
        return recipe

    def make(self) -> gymnasium.Env[Any, Any]:
        """The checker only looks on, and would warn again for each environment of a batch."""
        spec = replace(self.spec, disable_env_checker=True)
        try:
            return gymnasium.make(spec, **deepcopy(self.keywords))
        except TypeError as error:  # Gymnasium repeats it with every keyword's value.
            raise error.__cause__ or error from None


def _time_limit(text: str) -> int | None:
    """To Gymnasium, None is the registered limit, and -1 is no limit."""
    if (value := parse(text)) is None or value == -1:
        return None if value is None else -1
    return read_option("max_episode_steps", text, int, 1, 2**31 - 1)


class Watched(dict[str, Any]):
    """Options for `reset` that note which of them it reads, so that a misspelt one is refused."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self.unread = set(options)

    def __getitem__(self, key: str) -> Any:
        self.unread.discard(key)
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.unread -= {key}
        return super().__contains__(key)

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

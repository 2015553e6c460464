"""Where a Gymnasium environment's options go: to its constructor, or else to its reset."""

import json
from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from gymnasium.envs.registration import EnvSpec, load_env_creator

from shail_protocol.errors import ShailError, UnknownNameError

FRAMES = {"render_mode": "rgb_array"}
"""The one option that any client may set."""


def settle(operator: Mapping[str, str], client: Mapping[str, str]) -> dict[str, Any]:
    """The options' values. Text could name a module or a file, so a client may only change the
    operator's options, and only to numbers, true and false."""
    for key, text in client.items():
        if text not in (operator.get(key), FRAMES.get(key)):
            if key not in operator:
                error = UnknownNameError.among("option", key, operator)
                raise UnknownNameError(f"{error} Give it to `shail serve --env-option` first.")
            if not isinstance(_parse(text), int | float):
                raise ShailError(f"Only the server sets {key} to text. Give it to `shail serve`.")
    return {key: _parse(text) for key, text in {**operator, **client}.items()}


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
        return self[key] if key in self else default  # noqa: SIM401 (this is get)

    def items(self) -> Any:
        self.unread.clear()
        return super().items()


def _parse(text: str) -> Any:
    """JSON, in which true, false and none may have any letter case, or else the text itself."""
    try:
        return json.loads(
            {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
        )
    except (ValueError, RecursionError):
        return text

"""What a command takes over from a run folder, which may be a stranger's."""

import shlex
from typing import Any

from shail.settings import Settings, choose_score
from shail_protocol.errors import ShailError
from shail_protocol.plugins import SENT, imports_code


def inherited_options(settings: Settings, given: dict[str, str]) -> dict[str, str]:
    """An environment may import what an option names, so the user must type such a one again."""
    for key, value in settings.options.items():
        if imports_code(value) and key not in given:
            raise ShailError(
                "A run folder may not cause an import, and one of its options could. "
                f"If you trust it, pass --env-option {shlex.quote(f'{key}={value}')}"
            )
    return settings.options | given


def inherited_environment(settings: Settings, address: str | None) -> str:
    name = settings.environment.name
    if name.startswith(SENT):
        raise ShailError(
            "This run's environment was given as an object, and a run keeps no code. Use "
            "shail.evaluate in Python, or put it in a module and pass --env module:name"
        )
    if imports_code(name) and not address:
        raise ShailError(
            "This run's environment is code, and a run folder may not cause an import. "
            f"If you trust it, pass --env {shlex.quote(name)}"
        )
    return name


def inherited_horizon(settings: Settings, given: int | None) -> int | None:
    environment = settings.environment
    return given or (None if environment.open_ended else environment.horizon)


def inherited_choices(settings: Settings, choices: dict[str, Any]) -> dict[str, Any]:
    """The run's own settings in place of the flags that were left out.

    New rules join the run's, so that adding one never lifts another.
    """
    if not (settings.shaping or choices["shaping"]):
        raise ShailError("The earlier run's shaping was a function. Give --shaping again.")
    earlier = {name: getattr(settings, name) for name in choices}
    if settings.score == choose_score(settings.environment, settings.expert, None)[0]:
        earlier["score"] = None  # It came with the expert, and goes with it.
    choices = choices | {
        "never": tuple(dict.fromkeys([*settings.never, *(choices["never"] or ())]))
    }
    return {name: earlier[name] if value is None else value for name, value in choices.items()}

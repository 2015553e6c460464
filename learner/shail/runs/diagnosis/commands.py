"""The command that follows a finding's advice."""

import shlex
from collections.abc import Mapping

from shail.runs.diagnosis.case import Changes, Finding
from shail.runs.results import RUN
from shail.settings import Settings
from shail_protocol.plugins import SENT, imports_code


def advice_of(finding: Finding, settings: Settings, code: Changes) -> tuple[str, list[str]]:
    """The advice in full, and its command. `code` has the arguments that were functions.

    What was made in a program has no name for a shell, so the advice is then for that program.
    """
    if finding.retrain is None and not finding.command:
        return finding.advice, []
    names = {argument: _importable(function) for argument, function in code.items()}
    is_sent = settings.environment.name.startswith(SENT)
    if finding.retrain is None:
        verb = finding.command[0]
        command = ["shail", *finding.command]
        if verb != "describe" and (is_sent or imports_code(settings.environment.name)):
            command += ["--env", settings.environment.name]
        command += _options(settings)
        command = ["MODULE:NAME" if word.startswith(SENT) else word for word in command]
    elif is_sent or None in names.values():
        arguments = "".join(f", {name}={value!r}" for name, value in finding.retrain.items())
        return f"{finding.advice} call shail.train as before, with start_from=run{arguments}.", []
    else:
        method = None if settings.method == "shail" else settings.method
        limits = {"max_steps": settings.max_steps, "max_seconds": settings.max_seconds}
        command = ["shail", "train", settings.environment.name, "--from", RUN, *_options(settings)]
        command += _flags({"method": method} | names | limits | finding.retrain)
    return f"{finding.advice} {shlex.join(command)}", command


def _flags(arguments: Mapping[str, object]) -> list[str]:
    flags = []
    for name, value in arguments.items():
        if value is not None:
            flags += [f"--{name.replace('_', '-')}", str(value).removesuffix(".0")]
    return flags


def _options(settings: Settings) -> list[str]:
    """Those that a run folder may not pass on by itself."""
    typed = (f"{key}={value}" for key, value in settings.options.items() if imports_code(value))
    return [word for option in typed for word in ("--env-option", option)]


def _importable(function: object) -> str | None:
    module, name = (getattr(function, key, "") for key in ("__module__", "__qualname__"))
    return f"{module}:{name}" if name.isidentifier() and module != "__main__" else None

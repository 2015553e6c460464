"""The entry point, and the one place where errors become messages and exit codes."""

import os
import sys
from typing import Annotated

import typer

from shail.common.signals import treat_stops_as_ctrl_c
from shail.common.text import printable
from shail_cli.commands import (
    ask,
    check,
    demos,
    describe,
    evaluate,
    experiment,
    export,
    record,
    serve,
    train,
    view,
)
from shail_protocol.errors import ShailError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    train.train,
    ask.ask,
    evaluate.evaluate,
    view.view,
    export.export,
    record.record,
    demos.demos,
    experiment.experiment,
    describe.describe,
    serve.serve,
    check.check,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"shail {version('shail')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Teach a policy from a handful of demonstrations plus a rule of thumb."""


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its failures reach users as our errors.
    treat_stops_as_ctrl_c()
    try:
        app()
    except (ShailError, OSError) as error:
        sys.exit("Error: " + printable(str(error), keep="\n"))

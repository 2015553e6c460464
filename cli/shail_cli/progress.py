"""A line on standard error that says how far a command has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from shail.runs.status import in_terminal, repeating
from shail.runs.status import pace as pace
from shail.runs.status import training_status as training_status
from shail_cli.output import err, say

_SECONDS_BETWEEN_LINES = 5


def showing(status: Callable[[], str]) -> AbstractContextManager[None]:
    """Keep a status on standard error: a live line on a terminal, else a line now and then."""
    if err.is_terminal:
        return in_terminal(status, err)
    return repeating(lambda: say(status(), err), _SECONDS_BETWEEN_LINES)

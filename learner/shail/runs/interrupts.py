"""How Ctrl-C or a failure ends a training without losing the best policy so far."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shail.runs.run import Run
from shail_protocol.errors import SimulatorError


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `run` holds the best policy so far."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


class Unfinished(SimulatorError):
    """The simulator, a reward or the user's code failed. `run` holds the best policy so far."""

    def __init__(self, cause: str, run: Run) -> None:
        super().__init__(cause)
        self.run = run


@contextmanager
def ctrl_c_noted(note: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C inside only calls `note`. A second one interrupts as usual."""
    usual = signal.default_int_handler
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not usual
    ):
        yield
        return

    def first(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        note()

    signal.signal(signal.SIGINT, first)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)

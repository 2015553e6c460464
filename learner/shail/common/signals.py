"""The ways to stop a process politely: Ctrl-C, `kill`, and closing its terminal."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = [found for found in signal.Signals if found.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def treat_stops_as_ctrl_c() -> None:
    """Those that the parent had us ignore, as `nohup` does, stay ignored."""
    for stop in STOPS:
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, _interrupt)


@contextmanager
def stops_ignored() -> Iterator[None]:
    """For the last steps of a task that is ending anyway."""
    with _diverted(STOPS, lambda stop: None):
        yield


@contextmanager
def stops_deferred() -> Iterator[None]:
    """A stop that arrives inside takes effect afterwards."""
    arrived: list[int] = []
    try:
        with _diverted(STOPS, arrived.append):
            yield
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


@contextmanager
def first_stop_noted(note: Callable[[], None]) -> Iterator[None]:
    """Inside, what would interrupt only calls `note`. After that, Ctrl-C interrupts as usual."""
    usual = signal.default_int_handler, _interrupt
    noted = False

    def handle(stop: int) -> None:
        nonlocal noted
        if noted and stop == signal.SIGINT:
            raise KeyboardInterrupt
        noted = True
        note()

    with _diverted([stop for stop in STOPS if signal.getsignal(stop) in usual], handle):
        yield


def _interrupt(stop: int, frame: object) -> None:
    if signal.Signals(stop).name == "SIGHUP":  # Both the terminal and the shell send one.
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def _diverted(stops: list[signal.Signals], handle: Callable[[int], None]) -> Iterator[None]:
    """Python gives signals to the main thread alone, so any other has nothing to divert."""
    is_main = threading.current_thread() is threading.main_thread()
    usual = {stop: signal.getsignal(stop) for stop in stops if is_main}
    usual = {stop: found for stop, found in usual.items() if found not in (None, signal.SIG_IGN)}
    try:
        for stop in usual:
            signal.signal(stop, lambda number, _: handle(number))
        yield
    finally:
        for stop, handler in usual.items():
            signal.signal(stop, handler)

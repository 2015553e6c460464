"""A deadline on each reply. gRPC's own covers a whole stream, and a training may take hours."""

import time
from collections.abc import Callable
from threading import Event, Lock, Thread
from typing import Any

type Tick = Callable[[int], None]
"""Hears of steps as they are simulated, and may raise an exception to stop them.

While a reply is awaited it hears of 0 steps now and then, so a time limit holds meanwhile.
"""

_ROUND_SECONDS = 0.1


def no_tick(steps: int) -> None:
    pass


class Overdue(Exception):
    """A reply did not come in time."""


class Watchdog:
    """One thread that cancels the calls that have been waited for too long."""

    def __init__(self) -> None:
        self._lock, self._closed = Lock(), Event()
        self._waits: dict[Any, tuple[float, Tick]] = {}
        self._verdicts: dict[Any, BaseException] = {}
        self._clock = 0.0
        Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def next_reply(self, call: Any, seconds: float, tick: Tick) -> Any:
        """None at the end of the stream. Raises `Overdue`, what `tick` raises, or gRPC's error."""
        self._waits[call] = self._clock + _ROUND_SECONDS + seconds, tick
        try:
            return next(call, None)
        finally:
            # Under the lock, so that `tick` never runs on two threads at once.
            with self._lock:
                del self._waits[call]
                verdict = self._verdicts.pop(call, None)
            if verdict:
                raise verdict from None

    def _watch(self) -> None:
        last = time.monotonic()
        while not self._closed.wait(_ROUND_SECONDS):
            # Time that we spent suspended, as by Ctrl-Z, is not the simulator's fault.
            now = time.monotonic()
            self._clock, last = self._clock + min(now - last, 5 * _ROUND_SECONDS), now
            with self._lock:
                for call, (deadline, tick) in self._waits.copy().items():
                    self._check(call, deadline, tick)

    def _check(self, call: Any, deadline: float, tick: Tick) -> None:
        try:
            tick(0)
            if self._clock > deadline:
                raise Overdue
        except BaseException as verdict:  # Whatever `tick` raises belongs to the waiting thread.
            self._verdicts[call] = verdict
            call.cancel()

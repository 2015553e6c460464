"""Trying again while a simulator is away, for a limited time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from shail_protocol.errors import SimulatorError
from shail_protocol.watchdog import Tick, no_tick

_PAUSE_SECONDS = 0.05


class SimulatorLost(SimulatorError):
    """The connection is down. Seeds fix episodes, so the same call can be made again."""

    def __init__(self, text: str, cause: str) -> None:
        super().__init__(text)
        self.cause = cause


class Patience:
    """Only progress renews it, so a simulator that always dies at one place is given up on."""

    def __init__(self, seconds: float, tick: Tick = no_tick) -> None:
        self._seconds, self._tick = seconds, tick
        self._outage: tuple[float, SimulatorLost] | None = None

    def renew(self) -> None:
        self._outage = None

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Swallow a lost connection, for the caller's loop to try again, while patience lasts."""
        try:
            yield
        except SimulatorLost as lost:
            self._outage = since, first = self._outage or (time.monotonic(), lost)
            if time.monotonic() - since > self._seconds:
                raise SimulatorLost(str(first), lost.cause) from None
            self._tick(0)
            time.sleep(_PAUSE_SECONDS)

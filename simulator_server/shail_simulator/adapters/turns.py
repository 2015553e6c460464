"""One episode at a time in this process, for simulators that may share state or a generator.

An episode keeps the turn until it ends. A client may leave one standing while it waits for
another, though, as one that shows two side by side does. So an episode that stands still is set
aside, and is later played again from its seed to where it was.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition, Lock

import numpy as np

from shail_protocol.episodes import Actions, Episodes, Report
from shail_protocol.errors import UserCodeError
from shail_simulator.world import Batch

SECONDS_TO_START = 2.0
SECONDS_TO_RESUME = 0.02
"""How long the episode that has the turn must stand still before another starts, or resumes."""


class Turn:
    def __init__(self) -> None:
        self.stage = Condition()
        """Held while a simulator's code runs."""
        self.holder: TurnBatch | None = None
        self._queue = Lock()  # Or else whoever just left could step straight back in.

    @contextmanager
    def taken(self, patience: float | None = None) -> Iterator[None]:
        """Meanwhile no other episode is under way."""
        patience = SECONDS_TO_START if patience is None else patience
        with self._queue:
            self.stage.acquire()
            while self.holder and (idle := time.monotonic() - self.holder.last_call) < patience:
                self.stage.wait(patience - idle)
        try:
            if self.holder:
                self.holder.close()
            yield
        finally:
            self.stage.release()


TURN = Turn()


class TurnBatch:
    """A batch of one episode, which runs only while it has the turn."""

    def __init__(self, new_batch: Callable[[], Batch]) -> None:
        self._new_batch, self._actions = new_batch, list[Actions]()
        self.last_call = time.monotonic()

    def reset(self, episodes: Episodes) -> Report:
        self._episodes = episodes
        with TURN.taken():
            return self._noted(self._start())

    def step(self, actions: Actions) -> Report:
        with TURN.stage:
            if TURN.holder is self:
                return self._step(actions)
        with TURN.taken(SECONDS_TO_RESUME):
            self._catch_up()
            return self._step(actions)

    def close(self) -> None:
        """Give up the turn, and the simulator with it."""
        with TURN.stage:
            if TURN.holder is self:
                TURN.holder = None
                TURN.stage.notify_all()
                self._batch.close()

    def _start(self) -> Report:
        TURN.holder, self._batch = self, self._new_batch()
        return self._batch.reset(self._episodes)

    def _step(self, actions: Actions) -> Report:
        self._actions.append(actions)
        return self._noted(self._batch.step(actions))

    def _noted(self, report: Report) -> Report:
        self._report, self.last_call = report, time.monotonic()
        if report.endings.all():
            self.close()
        return report

    def _catch_up(self) -> None:
        report = self._start()
        for actions in self._actions:
            if report.endings.any():
                break
            report = self._batch.step(actions)
        before = self._report.columns
        if report.endings.any() or not all(
            np.array_equal(report.columns[name], before[name]) for name in before
        ):
            raise UserCodeError(
                f"{self._episodes.environment} plays one episode at a time, and this one, which "
                "was set aside for another, came out differently when played again. Let the seed "
                "fix each episode, or give each client a server of its own."
            )

"""The learner's end of one `Play` call."""

from queue import SimpleQueue
from typing import Any

import numpy as np

from shail_protocol import messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack
from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, Actions, Episodes, Report
from shail_protocol.errors import ShailError
from shail_protocol.replies import Replies
from shail_protocol.watchdog import Tick


class PlayStream:
    """A batch of episodes that step together. Those that end leave the batch.

    `reset` and `step` wait for their reply. To keep several streams busy at once, use
    `send_reset` or `send_step` on each, and then `receive`.
    """

    def __init__(
        self,
        replies: Replies,
        environment: Environment,
        requests: SimpleQueue[pb.PlayRequest | None],
        call: Any,
        tick: Tick,
        seconds_a_row: float,
    ) -> None:
        self._replies, self.environment = replies, environment
        self._requests, self._call, self._tick = requests, call, tick
        self._seconds_a_row = seconds_a_row
        self._columns: tuple[str, ...] = ()
        self._time = self._horizon = self._rows = 0

    def reset(self, episodes: Episodes) -> Report:
        self.send_reset(episodes)
        return self.receive()

    def step(self, actions: Actions) -> Report:
        self.send_step(actions)
        return self.receive()

    def send_reset(self, episodes: Episodes) -> None:
        self._columns, self._time, self._rows = episodes.columns, 0, len(episodes)
        self._horizon = episodes.horizon or self.environment.horizon
        self._requests.put(pb.PlayRequest(reset=messages.write_episodes(episodes)))

    def send_step(self, actions: Actions) -> None:
        self._time, self._rows = self._time + 1, len(actions)
        dtype = np.int32 if actions.ndim == 1 else np.float64
        self._requests.put(pb.PlayRequest(actions=pack(actions.astype(dtype))))

    def receive(self) -> Report:
        what = f"step {self._time}" if self._time else "a reset"
        reply = self._replies.next(self._call, what, self._tick, self._rows * self._seconds_a_row)
        with self._replies.checked(what):
            report = messages.read_report(reply, self.environment, self._columns, self._rows)
            if self._time == 0 and (report.endings != RUNNING).any():
                raise ShailError("An episode ended before its first step. Report it as RUNNING.")
            if self._time >= self._horizon and (report.endings == RUNNING).any():
                raise ShailError("An episode ran past its horizon. Report it as TRUNCATED.")
            return report

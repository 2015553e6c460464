"""Steps the episodes that a person plays, and adds each to the recording."""

from contextlib import suppress

import numpy as np

from shail.common.seeds import Series
from shail.data.demonstrations import Demonstrations
from shail.simulation.simulator import Simulator, connect
from shail_protocol.episodes import RUNNING, Report
from shail_protocol.errors import ShailError
from shail_protocol.play_stream import PlayStream
from shail_viewer.episode import Episode
from shail_viewer.recording_file import RecordingFile


def connect_with_pictures(
    env: str, address: str | None, options: dict[str, str], horizon: int | None, timeout: float
) -> Simulator:
    """A Gymnasium environment draws itself only if asked to, and not every one can."""
    if env.startswith("gym:") and "render_mode" not in options:
        with suppress(ShailError):
            drawn = options | {"render_mode": "rgb_array"}
            return connect(env, address, options=drawn, horizon=horizon, timeout=timeout)
    return connect(env, address, options=options, horizon=horizon, timeout=timeout)


class Recorder:
    def __init__(
        self, sim: Simulator, stream: PlayStream, recording: RecordingFile, seed: int
    ) -> None:
        self.environment, self.recording = sim.environment, recording
        self._sim, self._stream = sim, stream
        self._series = Series(seed, "recording")
        self._series.take(recording.earlier_episodes)  # Adding to a file brings new episodes.
        self.begin()

    @property
    def ended(self) -> bool:
        return self.episode.ending != RUNNING

    def allows(self, action: int | None) -> bool:
        if action is None or self.ended:
            return False
        return not self.environment.legal or bool(self.episode.columns["legal"][-1][action])

    def begin(self) -> None:
        environment = self.environment
        columns = [*environment.observed, *environment.signal_names, *environment.extras]
        report = self._stream.reset(self._sim.episodes(self._series.take(1), columns))
        self.episode, self._kept = Episode({name: [] for name in columns}, []), False
        self._note(report)

    def step(self, action: int) -> None:
        """An action that is not allowed never reaches the simulator."""
        if not self.allows(action):
            return
        self._note(self._stream.step(np.array([action])))
        self.episode.actions.append(action)
        if self.ended:
            self.keep()

    def keep(self) -> None:
        """Write the episode as far as it has come, once."""
        steps, columns = len(self.episode), self.episode.columns
        if steps and not self._kept:
            self._kept = True
            actions = np.array(self.episode.actions) + self.environment.first_action
            legal = columns["legal"][:steps] if self.environment.legal else None
            self.recording.add(Demonstrations(columns["features"][:steps], actions, legal=legal))

    def discard(self) -> None:
        """Throw this episode away, finished or not, and begin another."""
        if self._kept:
            self.recording.drop_last()
        self._kept = True  # Even if the next one fails to begin, this one is not wanted.
        self.begin()

    def _note(self, report: Report) -> None:
        for name, rows in self.episode.columns.items():
            rows.append(report.columns[name][0])
            if name == "frame":  # Only the newest is ever drawn, and each is large.
                rows[:] = rows[-1:] * len(rows)
        self.episode.ending = int(report.endings[0])

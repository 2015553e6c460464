"""Steps the episodes that a person plays, and adds each to the recording."""

from collections.abc import Sequence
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

SAVE_STEPS = 250
"""An episode may have no end, so a long one is also saved at every so many steps."""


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
    def __init__(self, sim: Simulator, stream: PlayStream, file: RecordingFile, seed: int) -> None:
        self.environment, self.file = sim.environment, file
        self._sim, self._stream = sim, stream
        self._series = Series(seed, "recording")
        self._series.take(file.earlier_episodes)  # Adding to a file brings new episodes.
        self.begin()

    @property
    def ended(self) -> bool:
        return self.episode.ending != RUNNING

    def allows(self, part: int, code: float) -> bool:
        """Whether the part at this place may take this code now."""
        flags = self.environment.action_space.choices.get(part)
        if flags is None or not self.environment.legal:
            return True
        return bool(self.episode.columns["legal"][-1][flags][int(code)])

    def begin(self) -> None:
        environment = self.environment
        columns = [*environment.observed, *environment.signal_names, *environment.extras]
        report = self._stream.reset(self._sim.episodes(self._series.take(1), columns))
        self.episode, self._place = Episode({name: [] for name in columns}, []), self.file.episodes
        self.totals = {signal.name: 0.0 for signal in environment.signals if not signal.score_only}
        self._note(report)

    def step(self, codes: Sequence[float]) -> None:
        """With a code for each part."""
        action = np.reshape(codes, self.environment.action_space.shape)
        report = self._stream.step(action[None])
        self._note(report)
        self.episode.actions.append(action.tolist())
        for name in self.totals:
            self.totals[name] += float(report.columns[name][0])
        if self.ended or len(self.episode) % SAVE_STEPS == 0:
            self.save()

    def save(self) -> None:
        """Write the episode as far as it has come, in place of what was written of it before."""
        steps, columns = len(self.episode), self.episode.columns
        if steps:
            actions = self.environment.action_space.values(np.array(self.episode.actions))
            legal = columns["legal"][:steps] if self.environment.legal else None
            pairs = Demonstrations(columns["features"][:steps], actions, legal=legal)
            self.file.write(self._place, pairs)

    def discard(self) -> None:
        """Throw this episode away, finished or not, and begin another."""
        self.episode.actions.clear()  # Even if the next one fails to begin, this one is not wanted.
        self.file.write(self._place, None)
        self.begin()

    def _note(self, report: Report) -> None:
        for name, rows in self.episode.columns.items():
            if name == "frame" and len(rows) > 1:
                rows[-1] = rows[0]  # Only the newest is ever drawn, and each is large.
            rows.append(report.columns[name][0])
        self.episode.ending = int(report.endings[0])

"""Steps the episodes that a person plays, and adds each to the recording."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from shail.common.seeds import Series
from shail.data.demonstrations import Demonstrations
from shail.simulation.simulator import Simulator, connect
from shail_protocol.errors import ShailError
from shail_protocol.play_stream import PlayStream
from shail_viewer.live_episode import LiveEpisode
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


class Recorder(LiveEpisode):
    def __init__(self, sim: Simulator, stream: PlayStream, file: RecordingFile, seed: int) -> None:
        super().__init__(sim, stream)
        self.file, self._series = file, Series(seed, "recording")
        self._series.take(file.earlier_episodes)  # Adding to a file brings new episodes.
        self.begin()

    def allows(self, part: int, code: float) -> bool:
        """Whether the part at this place may take this code now."""
        flags = self.environment.action_space.choices.get(part)
        if flags is None or not self.environment.legal:
            return True
        return bool(self.episode.columns["legal"][-1][flags][int(code)])

    def begin(self) -> None:
        self.start(self._series.take(1))
        self._place = self.file.episodes

    def step(self, codes: Sequence[float]) -> None:
        self.take(codes)
        if self.ended or len(self.episode) % SAVE_STEPS == 0:
            self.save()

    def save(self) -> None:
        """Write the episode as far as it has come, in place of what was written of it before."""
        if len(self.episode):
            self.file.write(self._place, self._pairs())

    def discard(self) -> None:
        """Throw this episode away, finished or not, and begin another."""
        self.episode.actions.clear()  # Even if the next one fails to begin, this one is not wanted.
        self.file.write(self._place)
        self.begin()

    def _pairs(self) -> Demonstrations:
        steps, columns = len(self.episode), self.episode.columns
        actions = self.environment.action_space.values(np.array(self.episode.actions))
        legal = columns["legal"][:steps] if self.environment.legal else None
        return Demonstrations(columns["features"][:steps], actions, legal=legal)

"""One episode that is stepped by hand, with all that a scene needs to draw it."""

from collections.abc import Sequence

import numpy as np

from shail.simulation.simulator import Simulator
from shail_protocol.episodes import RUNNING, Report, Seeds
from shail_protocol.play_stream import PlayStream
from shail_viewer.episode import Episode


class LiveEpisode:
    def __init__(self, sim: Simulator, stream: PlayStream) -> None:
        self.environment, self._sim, self._stream = sim.environment, sim, stream

    @property
    def ended(self) -> bool:
        return self.episode.ending != RUNNING

    def start(self, seeds: Seeds) -> None:
        """From the one seed in `seeds`."""
        environment, self.seeds = self.environment, seeds
        columns = [*environment.observed, *environment.signal_names, *environment.extras]
        report = self._stream.reset(self._sim.episodes(seeds, columns))
        self.episode = Episode({name: [] for name in columns}, [])
        self.totals = {signal.name: 0.0 for signal in environment.signals if not signal.score_only}
        self._note(report)

    def take(self, codes: Sequence[float]) -> None:
        """With a code for each part."""
        action = np.reshape(codes, self.environment.action_space.shape)
        report = self._stream.step(action[None])
        self.episode.actions.append(action.tolist())
        self._note(report)
        for name in self.totals:
            self.totals[name] += float(report.columns[name][0])

    def retrace(self, actions: Sequence[Sequence[float]], features: object) -> bool:
        """Take these actions, and say whether they led to these features, as they did before."""
        for action in actions:
            if self.ended:
                return False
            self.take(action)
        return np.array_equal(self.episode.columns["features"][-1], np.asarray(features))

    def _note(self, report: Report) -> None:
        for name, rows in self.episode.columns.items():
            if name == "frame" and len(rows) > 1:
                rows[-1] = rows[0]  # Only the newest is ever drawn, and each is large.
            rows.append(report.columns[name][0])
        self.episode.ending = int(report.endings[0])

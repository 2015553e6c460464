"""Rollouts through `Play`, for simulators with no `Rollout` and for policies it cannot take."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shail.feature_maps import FeatureMap, Linear
from shail_protocol.acting import draw, sample_actions
from shail_protocol.client import PlayStream
from shail_protocol.episodes import RUNNING, Columns, Episodes, Floats, Integers, Rollouts, Seeds

Tick = Callable[[int], None]
"""Hears of steps as they are simulated, and may raise an exception to stop them."""


@dataclass(frozen=True)
class Policies:
    """Policies that share a feature map, and which of them plays each episode."""

    weights: Floats  # (policies, actions, inputs)
    players: Integers  # (episodes,)
    sample: bool = False
    feature_map: FeatureMap = Linear()  # noqa: RUF009 (it is frozen)

    def __getitem__(self, part: slice) -> "Policies":
        return replace(self, players=self.players[part])

    def act(self, features: Floats, running: Integers, seeds: Seeds, time: int) -> Integers:
        inputs = self.feature_map(features)
        if len(self.weights) == 1:
            logits = inputs @ self.weights[0].T
        else:
            logits = np.einsum("nai,ni->na", self.weights[self.players[running]], inputs)
        if self.sample:
            return sample_actions(logits, draw(seeds[running], time))
        return np.asarray(logits.argmax(axis=1))


def play_out(
    stream: PlayStream, episodes: Episodes, policies: Policies | None, totals: bool, tick: Tick
) -> Rollouts:
    """What `Rollout` would reply. With no policies, the episodes' expert acts."""
    count, cue = len(episodes), "features" if policies else "advice"
    lengths, endings = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    sums = {name: np.zeros(count) for name in episodes.columns}
    history: list[tuple[Integers, Integers, Columns]] = []

    report = stream.reset(replace(episodes, columns=tuple(dict.fromkeys((cue, *episodes.columns)))))
    running, actions, time = np.arange(count), np.full(count, -1), 0
    while True:
        if not totals:
            history.append((running, actions, report.columns))
        elif time:
            for name, total in sums.items():
                total[running] += report.columns[name]
        cues, going = report.columns[cue], report.endings == RUNNING
        if not going.all():
            lengths[running], endings[running] = time, report.endings
            running, cues = running[going], cues[going]
            if not len(running):
                break
        actions = policies.act(cues, running, episodes.seeds, time) if policies else cues
        report, time = stream.step(actions), time + 1
        tick(len(running))
    if totals:
        return Rollouts(lengths, endings, sums)

    owners, taken, reports = zip(*history, strict=True)
    order = np.argsort(np.concatenate(owners), kind="stable")
    columns = {name: np.concatenate([r[name] for r in reports])[order] for name in episodes.columns}
    return Rollouts(lengths, endings, columns, np.concatenate(taken)[order[order >= count]])

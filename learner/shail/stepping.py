"""Rollouts through `Play`, for simulators with no `Rollout` and for actors that it cannot take."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shail.actors import Actor, Moment
from shail_protocol.client import PlayStream
from shail_protocol.episodes import RUNNING, Columns, Episodes, Integers, Rollouts

Tick = Callable[[int], None]
"""Hears of steps as they are simulated, and may raise an exception to stop them."""


def play_out(
    stream: PlayStream, episodes: Episodes, actor: Actor, totals: bool, tick: Tick
) -> Rollouts:
    """What `Rollout` would reply."""
    count, needs = len(episodes), actor.needs(stream.environment)
    lengths, endings = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    sums = {name: np.zeros(count) for name in episodes.columns}
    history: list[tuple[Integers, Integers, Columns]] = []

    report = stream.reset(replace(episodes, columns=tuple(dict.fromkeys(needs + episodes.columns))))
    running, seeds, actions, time = np.arange(count), episodes.seeds, np.full(count, -1), 0
    while True:
        if not totals:
            history.append((running, actions, report.columns))
        elif time:
            for name, total in sums.items():
                total[running] += report.columns[name]
        columns, going = report.columns, report.endings == RUNNING
        if not going.all():
            lengths[running], endings[running] = time, report.endings
            running, seeds, actions = running[going], seeds[going], actions[going]
            columns = {name: columns[name][going] for name in needs}
            if not len(running):
                break
        actions = actor.act(Moment(columns, running, seeds, actions, time))
        report, time = stream.step(actions), time + 1
        tick(len(running))
    if totals:
        return Rollouts(lengths, endings, sums)

    owners, taken, reports = zip(*history, strict=True)
    order = np.argsort(np.concatenate(owners), kind="stable")
    columns = {name: np.concatenate([r[name] for r in reports])[order] for name in episodes.columns}
    return Rollouts(lengths, endings, columns, np.concatenate(taken)[order[order >= count]])

"""Rollouts through `Play`, for simulators with no `Rollout` and for actors that it cannot take."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from math import ceil

import numpy as np

from shail.simulation.actors import Actor, Moment
from shail_protocol.client import Client
from shail_protocol.environment import Environment
from shail_protocol.episodes import (
    RUNNING,
    Actions,
    Columns,
    Episodes,
    Integers,
    Report,
    Rollouts,
    stacked,
)
from shail_protocol.play_stream import PlayStream
from shail_protocol.retries import Patience
from shail_protocol.watchdog import Tick


def play_batches(
    client: Client,
    environment: Environment,
    episodes: Episodes,
    actor: Actor,
    size: int,
    totals: bool,
    tick: Tick,
) -> Iterator[Rollouts]:
    """The episodes, `size` at a time. A batch that a lost connection cuts off is played again."""
    start, patience = 0, Patience(client.patience, tick)
    played = counted = 0

    def count_new(steps: int) -> None:
        nonlocal played, counted
        played += steps
        if played > counted:
            patience.renew()
        steps, counted = max(played - counted, 0), max(played, counted)
        tick(steps)

    while start < len(episodes):
        with patience.attempt(), ExitStack() as held:
            width, played = min(client.width, size, len(episodes) - start), 0
            streams = [held.enter_context(client.play(environment, tick)) for _ in range(width)]
            stream = streams[0] if width == 1 else Spread(streams)
            while start < len(episodes):
                part = slice(start, start + size)
                rollouts = play_out(stream, episodes[part], actor[part], totals, count_new)
                start, played, counted = start + size, 0, 0
                yield rollouts


class Spread:
    """One batch over several streams, which their servers step at the same time."""

    def __init__(self, streams: list[PlayStream]) -> None:
        self._streams, self.environment = streams, streams[0].environment
        self._running: dict[PlayStream, int] = {}

    def reset(self, episodes: Episodes) -> Report:
        share = ceil(len(episodes) / len(self._streams))
        starts = dict(zip(self._streams, range(0, len(episodes), share), strict=False))
        for stream, start in starts.items():
            stream.send_reset(episodes[start : start + share])
        return self._gather(list(starts))

    def step(self, actions: Actions) -> Report:
        for stream, count in self._running.items():
            stream.send_step(actions[:count])
            actions = actions[count:]
        return self._gather(list(self._running))

    def _gather(self, streams: list[PlayStream]) -> Report:
        reports = [stream.receive() for stream in streams]
        counts = (int(np.count_nonzero(report.endings == RUNNING)) for report in reports)
        self._running = {s: count for s, count in zip(streams, counts, strict=True) if count}
        columns = {
            name: stacked([report.columns[name] for report in reports])
            for name in reports[0].columns
        }
        return Report(columns, np.concatenate([report.endings for report in reports]))


def play_out(
    stream: PlayStream | Spread, episodes: Episodes, actor: Actor, totals: bool, tick: Tick
) -> Rollouts:
    """What `Rollout` would reply."""
    count, needs = len(episodes), actor.needs(stream.environment)
    lengths, endings = np.zeros(count, np.int64), np.zeros(count, np.uint8)
    sums = {name: np.zeros(count) for name in episodes.columns}
    history: list[tuple[Integers, Actions, Columns]] = []

    report = stream.reset(replace(episodes, columns=tuple(dict.fromkeys(needs + episodes.columns))))
    running, seeds, time = np.arange(count), episodes.seeds, 0
    actions: Actions = np.full((count, *stream.environment.action_space.shape), -1)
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
    columns = {name: stacked([r[name] for r in reports])[order] for name in episodes.columns}
    return Rollouts(lengths, endings, columns, np.concatenate(taken)[order[order >= count]])

"""`Rollout` for policies with a network: a batch steps as in `Play`, with no round trips."""

from dataclasses import replace

import numpy as np

from shail_protocol.acting import act
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import RUNNING, Episodes, LinearPolicies, Rollouts
from shail_simulator.world import Batch


def play_networks(
    batch: Batch, space: ActionSpace, episodes: Episodes, policies: LinearPolicies, totals: bool
) -> Rollouts:
    """For the built-in domains, whose action is one of a few choices, all of them legal."""
    count, names = len(episodes), episodes.columns
    report = batch.reset(replace(episodes, columns=tuple(dict.fromkeys(("features", *names)))))
    lengths, endings = np.zeros(count, np.int32), np.zeros(count, np.uint8)
    states = 1 if totals else episodes.horizon + 1
    actions, kept = np.zeros((count, states - 1), np.uint8), {}
    for name in names:
        first = report.columns[name]
        kept[name] = np.zeros((count, states, *first.shape[1:]), float if totals else first.dtype)
        kept[name][:, 0] = first

    running, features, time = np.arange(count), report.columns["features"], 0
    while len(running):
        chosen = act(space, policies, running, features, episodes.seeds[running], time)
        report = batch.step(chosen)
        if not totals:
            actions[running, time] = chosen
        time += 1
        for name, column in kept.items():
            column[running, 0 if totals else time] += report.columns[name]
        lengths[running], endings[running] = time, report.endings
        going = report.endings == RUNNING
        running, features = running[going], report.columns["features"][going]

    reached = np.arange(states) <= lengths[:, None]
    columns = {name: column[reached] for name, column in kept.items()}
    return Rollouts(lengths, endings, columns, None if totals else actions[reached[:, 1:]])

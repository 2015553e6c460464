"""A world made of a compiled step function, as all our own domains are."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shail_protocol import MESSAGE_BYTES
from shail_protocol.acting import choose_actions
from shail_protocol.environment import Environment
from shail_protocol.episodes import (
    TERMINATED,
    TRUNCATED,
    Episodes,
    Floats,
    Integers,
    LinearPolicies,
    Report,
    Rollouts,
    Seeds,
)
from shail_simulator.kernels import LANE_GROUP, Job, roll_out
from shail_simulator.lanes import ENDED, OneHot, Step, raise_flags
from shail_simulator.networks import play_networks
from shail_simulator.recording import Column, new_record, read_record

DATA = Path(__file__).parent / "domains" / "data"

MAX_BATCH = 65_536

_JOB_MULTIPLICATIONS = 2**25
"""The work in one job: some milliseconds, so that threads share it and a cancelled call stops."""
_NETWORK_JOB_MULTIPLICATIONS = 2**30
"""Some tenths of a second. NumPy needs large batches to make up for its cost a call."""
_JOB_EPISODES = 4096


class Teacher(NamedTuple):
    """An expert: a greedy linear policy over rows of the state, which may be hidden ones."""

    first_row: int
    weights: Floats  # (actions, rows + 1)

    @classmethod
    def load(cls, name: str, first_row: int) -> Teacher:
        return cls(first_row, np.array(json.loads((DATA / f"{name}.json").read_text())))

    @property
    def inputs(self) -> Column:
        return Column(self.first_row, width=self.weights.shape[1] - 1)

    def advise(self, inputs: Floats) -> NDArray[np.uint8]:
        logits = inputs @ self.weights[:, :-1].T + self.weights[:, -1]
        return np.asarray(choose_actions(logits), np.uint8)


@dataclass(frozen=True)
class Domain:
    environment: Environment
    start: Callable[[Seeds, bool], Floats]
    """start(seeds, test) gives the first `state[row, lane]`."""
    step: Step
    columns: Mapping[str, Column]
    teachers: Mapping[str, Teacher]
    one_hots: tuple[OneHot, ...] = ()
    """In the order of their flags. A teacher sees all of a group, or none of it."""

    @cached_property
    def one_hot_table(self) -> Integers:
        return np.array(self.one_hots, np.int64).reshape(-1, 3)

    def batch(self) -> DomainBatch:
        return DomainBatch(self)

    def row_bytes(self, columns: tuple[str, ...]) -> int:
        found = (self.columns.get(name, Column(0, np.uint8)) for name in columns)
        return sum((column.width or 1) * np.dtype(column.dtype).itemsize for column in found)

    def column(self, name: str, expert: str) -> Column:
        return self.teachers[expert].inputs if name == "advice" else self.columns[name]

    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        first_input = self.columns["features"].first_row
        if policies is None:
            first_input, weights = self.teachers[episodes.expert]
            policies = LinearPolicies(weights[None], np.zeros(len(episodes), np.int64))
        a_step = policies.weights[0].size + sum(weights.size for weights, _ in policies.layers)
        work = _NETWORK_JOB_MULTIPLICATIONS if policies.layers else _JOB_MULTIPLICATIONS
        size = work // (episodes.horizon * a_step)
        if not totals:
            episode_bytes = (episodes.horizon + 1) * (self.row_bytes(episodes.columns) + 1) + 9
            size = min(size, MESSAGE_BYTES // episode_bytes)
        size = _even_share(len(episodes), min(max(size, 1), _JOB_EPISODES))
        for start in range(0, len(episodes), size):
            part = slice(start, start + size)
            yield partial(self._roll_out, episodes[part], policies[part], first_input, totals)

    def _roll_out(
        self, episodes: Episodes, policies: LinearPolicies, first_input: int, totals: bool
    ) -> Rollouts:
        if policies.layers:
            space = self.environment.action_space
            return play_networks(self.batch(), space, episodes, policies, totals)
        columns = {name: self.column(name, episodes.expert) for name in episodes.columns}
        first_flags = self.one_hot_table[:, 1] - first_input
        is_input = (first_flags >= 0) & (first_flags < policies.weights.shape[2] - 1)
        job = Job(
            self.start(episodes.seeds, episodes.test),
            episodes.seeds,
            policies.weights,
            policies.players,
            first_input,
            self.one_hot_table,
            self.one_hot_table[is_input],
            policies.sample,
            episodes.horizon,
        )
        record = new_record(columns, len(episodes), episodes.horizon, totals)
        roll_out(self.step, job, record)
        rollouts = read_record(record, columns)
        if not totals:
            for name, values in rollouts.columns.items():
                rollouts.columns[name] = self.finish(name, episodes.expert, values)
        return rollouts

    def finish(self, name: str, expert: str, values: NDArray[Any]) -> NDArray[Any]:
        """A column as it is reported, from its rows of the state: (states, width)."""
        if name == "advice":
            return self.teachers[expert].advise(values)
        return values if self.columns[name].width else values[:, 0]


class DomainBatch:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain

    def reset(self, episodes: Episodes) -> Report:
        self._episodes, self._seeds, self._time = episodes, episodes.seeds, 0
        self._state = self._domain.start(episodes.seeds, episodes.test)
        columns = {name: self._domain.column(name, episodes.expert) for name in episodes.columns}
        self._wanted = [(name, column.rows, column.dtype) for name, column in columns.items()]
        return self._report()

    def step(self, actions: Integers) -> Report:
        horizon = self._episodes.horizon
        self._domain.step(self._state, actions, self._seeds, self._time, horizon, len(actions))
        self._time += 1
        return self._report()

    def close(self) -> None:
        """The episodes are only arrays."""

    def _report(self) -> Report:
        state, expert, finish = self._state, self._episodes.expert, self._domain.finish
        if self._domain.one_hots:
            raise_flags(state, self._domain.one_hot_table, state.shape[1])
        columns = {
            name: finish(name, expert, state[rows].T.astype(dtype, order="C"))
            for name, rows, dtype in self._wanted
        }
        ended = state[ENDED]
        endings = np.zeros(len(ended), np.uint8)  # RUNNING
        if self._time == self._episodes.horizon:
            endings[:] = TRUNCATED
        if np.count_nonzero(ended):
            going = ended == 0
            endings[~going] = TERMINATED
            self._state, self._seeds = state.compress(going, axis=1), self._seeds[going]
        return Report(columns, endings)


def _even_share(count: int, most: int) -> int:
    """A size up to `most` that cuts `count` episodes into like parts, in whole groups of lanes."""
    most = most - most % LANE_GROUP or most
    share = ceil(count / ceil(count / most))
    return min(share + -share % LANE_GROUP, most)

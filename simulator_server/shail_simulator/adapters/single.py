"""A world made of simulators that each play one episode at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, TRUNCATED, Actions, Columns, Episodes, Report, stacked
from shail_protocol.errors import UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.seeding import seed_global_generators
from shail_simulator.adapters.turns import TurnBatch
from shail_simulator.world import Batch

SAFETY_LIMIT = 100_000
"""The horizon of a task that has no time limit."""


class Single(Protocol):
    """One simulator, used for one episode after another. It keeps what its last call gave."""

    def reset(self, seed: int) -> None: ...

    def step(self, action: Any) -> int:
        """Take the action with these codes, and give RUNNING, TERMINATED or TRUNCATED."""
        ...

    def read(self, column: str) -> Any:
        """One row of a column. Signals are not asked for after a reset."""
        ...

    def close(self) -> None: ...


@dataclass
class SingleWorld:
    environment: Environment
    make: Callable[[], Single]
    extra_bytes: Mapping[str, int] = field(default_factory=dict)
    """The size of one row of each extra column."""
    idle: list[Single] = field(default_factory=list)
    """Simulators that no stream is using. Making one may be slow."""
    alone: bool = False
    """Whether episodes may disturb each other, so that only one runs at a time in this process."""
    seconds_a_step: float = 0.0
    """How long a client should allow for each episode of a batch, which step one by one."""
    pooled: bool = True
    """False for simulators that hold a thread or a remote world: each lasts for one episode."""

    def batch(self) -> Batch:
        return TurnBatch(lambda: SingleBatch(self)) if self.alone else SingleBatch(self)

    def start(self, single: Single, seed: int) -> None:
        if self.alone:
            seed_global_generators(seed)
        single.reset(seed)

    def row_bytes(self, columns: tuple[str, ...]) -> int:
        environment = self.environment
        sizes = {
            "features": 8 * len(environment.features),
            "legal": environment.action_space.logits,
            "candidates": 8 * environment.most_candidate_numbers or 8,
        }
        return sum((sizes | dict(self.extra_bytes)).get(name, 8) for name in columns)

    def borrow(self) -> Single:
        try:
            return self.idle.pop()
        except IndexError:
            return self.make()

    def give_back(self, simulators: Sequence[Single]) -> None:
        room = max(self.environment.max_batch - len(self.idle), 0) if self.pooled else 0
        self.idle += simulators[:room]
        discard(simulators[room:])


class SingleBatch:
    def __init__(self, world: SingleWorld) -> None:
        self._world, self._name = world, world.environment.name
        self._running: list[Single] = []
        self._reusable = True  # False during a call, and so after one that raised an exception.

    def reset(self, episodes: Episodes) -> Report:
        self._episodes, self._time, self._reusable = episodes, 0, False
        with blamed_on(self._name):
            for seed in episodes.seeds.tolist():
                self._running.append(self._world.borrow())
                self._world.start(self._running[-1], seed)
            return self._report(np.zeros(len(episodes), np.uint8))

    def step(self, actions: Actions) -> Report:
        self._time, self._reusable = self._time + 1, False
        with blamed_on(self._name):
            moves = zip(
                self._running, actions.tolist() if actions.ndim == 1 else actions, strict=True
            )
            endings = np.array([single.step(action) for single, action in moves], np.uint8)
            if self._time == self._episodes.horizon:
                endings[endings == RUNNING] = TRUNCATED
            return self._report(endings)

    def close(self) -> None:
        """After an exception the simulators' state is unknown, so they are not used again."""
        (self._world.give_back if self._reusable else discard)(self._running)
        self._running = []

    def _report(self, endings: np.ndarray) -> Report:
        environment, running = self._world.environment, self._running
        columns: Columns = {}
        for name in self._episodes.columns:
            if not self._time and name in environment.signal_names:
                columns[name] = np.zeros(len(running))
            else:
                rows = [single.read(name) for single in running]
                columns[name] = checked_column(environment, name, rows, self._time)
        if endings.any():
            self._running = [running[index] for index in np.flatnonzero(endings == RUNNING)]
            self._world.give_back([running[index] for index in np.flatnonzero(endings)])
        self._reusable = True
        return Report(columns, endings)


def checked_column(environment: Environment, name: str, rows: Any, time: int) -> np.ndarray:
    """The rows as an array, unless they have the wrong width or are not finite."""
    if environment.candidates and name in ("candidates", "legal"):
        rows = stacked([row[None] for row in rows])
    column = np.asarray(rows, np.uint8 if name in ("legal", "frame", "advice") else np.float64)
    if name == "features":
        column = column.reshape(len(column), column[0].size)
        if column.shape[1] != len(environment.features):
            raise UserCodeError(
                f"{environment.name} gave {column.shape[1]} features by step {time}. "
                f"Give the {len(environment.features)} that it declares."
            )
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        raise UserCodeError(
            f"{environment.name} gave NaN or an infinity for {name} by step {time}. "
            "Give finite numbers."
        )
    return column


def discard(simulators: Sequence[Single]) -> None:
    for single in simulators:
        with suppress(Exception):  # It may already be broken, and that has been reported.
            single.close()


def horizon_fields(time_limit: int | None) -> dict[str, Any]:
    """The keywords of an `Environment` that has this time limit, or none."""
    if time_limit is None:
        return {"horizon": SAFETY_LIMIT, "open_ended": True}
    return {"horizon": time_limit}

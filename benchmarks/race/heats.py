"""Run heats, each as a process on a core of its own, and keep their outcomes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import msgspec
import numpy as np
from msgspec import Struct

from processes import HERE, Unavailable, peer_python
from race.referee import GOAL, Heat, Point, level, play
from suite.demonstrating import Step, demonstrated_steps
from suite.rows import ROWS
from suite.trial import FIRST_SCORED_SEED

OURS = "shail", "shail-no-limit"
"""With the row's limit on steps, under which the solver saves steps, and with none."""

type Key = tuple[str, str, int]
"""Task, contestant and seed."""


class Outcome(Struct, frozen=True):
    key: Key
    bound: float
    random: float
    teacher: float
    curve: list[Point]

    @property
    def goal(self) -> float:
        return level(self.random, self.teacher, GOAL)

    @property
    def arrived(self) -> bool:
        return self.curve[-1].score >= self.goal

    @property
    def was_stopped(self) -> bool:
        return not self.arrived and self.curve[-1].seconds > self.bound

    def stands_for(self, bound: float) -> bool:
        """Whether a run with that bound would tell nothing new."""
        return bound <= self.bound or not self.was_stopped


def read_outcomes(store: Path) -> dict[Key, Outcome]:
    """The latest of each heat."""
    lines = store.read_bytes() if store.exists() else b""
    return {outcome.key: outcome for outcome in msgspec.json.Decoder(Outcome).decode_lines(lines)}


def run_heats(bounds: dict[Key, float], store: Path, jobs: int) -> Iterator[Outcome]:
    """A heat that fails is named and left out, so the next run tries it again."""
    store.parent.mkdir(parents=True, exist_ok=True)
    heats, cores = [_heat(*key, bound) for key, bound in bounds.items()], os.sched_getaffinity(0)
    # A process inherits the core of the thread that starts it.
    pool = ThreadPoolExecutor(jobs, initializer=lambda: os.sched_setaffinity(0, {cores.pop()}))
    try:
        running = {pool.submit(_run, heat): heat for heat in heats}
        for done in as_completed(running):
            try:
                outcome = done.result()
            except Unavailable as reason:
                print(*running[done][:3], f"is left out: {reason}", file=sys.stderr)
                continue
            with store.open("ab") as file:
                file.write(msgspec.json.encode(outcome) + b"\n")
            yield outcome
    finally:
        pool.shutdown(cancel_futures=True)


def _heat(task: str, contestant: str, seed: int, seconds: float) -> Heat:
    row = ROWS[task]
    columns = (np.array(c).tolist() for c in zip(*demonstrated_steps(row, seed), strict=True))
    shown = dict(zip(Step._fields, columns, strict=True))
    return Heat(task, contestant, seed, seconds, row.environment, *_yardsticks(task), shown)


@cache
def _yardsticks(task: str) -> tuple[list[int], float, float]:
    """The seeds on which all are scored, and the scores of random play and of the teacher."""
    row = ROWS[task]
    teacher: Any = row.teacher
    seeds = list(range(FIRST_SCORED_SEED, FIRST_SCORED_SEED + row.episodes))
    envs = [gymnasium.make(row.environment) for _ in seeds]
    (space := envs[0].action_space).seed(0)
    at_random = play(envs, seeds, lambda batch: [space.sample() for _ in batch])
    taught = play(envs, seeds, lambda batch: list(map(teacher, envs, batch, strict=True)))
    return seeds, float(np.mean(at_random)), float(np.mean(taught))


def _run(heat: Heat) -> Outcome:
    is_ours = heat.contestant in OURS
    python = sys.executable if is_ours else peer_python("learners")
    command = [str(python), "-m", "race.entrant" if is_ours else "peers.learn"]
    order = msgspec.json.encode(heat._asdict())
    finished = subprocess.run(command, input=order, cwd=HERE, capture_output=True, check=False)
    if finished.returncode:
        raise Unavailable(f"it failed.\n{finished.stderr.decode()}")
    curve = msgspec.json.decode(finished.stdout.splitlines()[-1], type=list[Point])
    return Outcome(heat[:3], heat.seconds, heat.random, heat.teacher, curve)

"""One machine and a queue of jobs. Whenever the machine is free, someone picks the next job.

python jobshop.py log.csv 320       # a simulated dispatcher's log
shail train jobshop:shop --demos log.csv
"""

from collections.abc import Callable, Generator, Iterator
from random import Random
from typing import Any, NamedTuple

import simpy

from shail_simulator import Simulation

ROOM = 40
"""For waiting jobs. Any more are turned away."""
SETUP_MINUTES = 4
PRICE = 10
FINES = {False: 0.1, True: 0.5}
"""For each minute late, by whether it is a rush job."""


class Job(NamedTuple):
    minutes: int
    due: float
    rush: bool
    family: int


def shift(
    decide: Callable[..., int],
    signal: Callable[..., None],
    seed: int,
    jobs: int = 80,
    gap: float = 10.0,
) -> None:
    """A shift that starts with a backlog, while more jobs arrive about every `gap` minutes."""
    rng, clock = Random(seed), simpy.Environment()
    queue: list[Job] = []
    waiting = simpy.Container(clock)

    def customers() -> Generator[simpy.Event]:
        backlog = rng.randint(1, 30)
        for arrived in range(jobs):
            if arrived >= backlog:
                yield clock.timeout(rng.expovariate(1 / gap))
            minutes, due = rng.randint(2, 14), clock.now + rng.uniform(40, 300)
            job = Job(minutes, due, rush=rng.random() < 0.1, family=rng.randrange(3))
            if len(queue) < ROOM:
                queue.append(job)
                waiting.put(1)

    def machine() -> Generator[simpy.Event]:
        tooling = 0
        while True:
            yield waiting.get(1)
            board = [
                {
                    "minutes": job.minutes,
                    "slack": round(job.due - clock.now - job.minutes, 1),
                    "rush": job.rush,
                    "setup": job.family != tooling,
                }
                for job in queue
            ]
            job = queue.pop(decide({"waiting": len(queue)}, candidates=board))
            yield clock.timeout(job.minutes + (0 if job.family == tooling else SETUP_MINUTES))
            tooling, delay = job.family, max(clock.now - job.due, 0)
            is_late = delay > 0
            signal(
                late=is_late, rush_late=is_late and job.rush, profit=PRICE - FINES[job.rush] * delay
            )

    clock.process(customers())
    clock.process(machine())
    clock.run()


shop = Simulation(
    shift,
    features={"waiting": int},
    candidates={"minutes": float, "slack": float, "rush": bool, "setup": bool},
    signals=["late", "rush_late", "profit"],
    shaping="-late - 20*rush_late",
    score="profit",
    horizon=80,
    max_batch=64,
)


def dispatcher(board: list[dict[str, Any]], rng: Random | None = None) -> int:
    """The simulated teacher. It favours urgent, short and rush jobs that need no setup.

    With `rng` it misjudges each job a little.
    """
    patience = [
        job["slack"] + 4 * job["minutes"] + 60 * job["setup"] - 100 * job["rush"] for job in board
    ]
    if rng:
        patience = [rng.gauss(minutes, 5) for minutes in patience]
    return patience.index(min(patience))


def record(seed: int) -> Iterator[list[dict[str, Any]]]:
    """A row for each job on the board, at each decision of one shift."""
    rng, decisions = Random(f"teacher {seed}"), list[list[dict[str, Any]]]()

    def decide(state: dict[str, Any], candidates: list[dict[str, Any]]) -> int:
        pick = dispatcher(candidates, rng)
        shared = {"episode": seed, "decision": f"{seed}-{len(decisions) + 1}", **state}
        decisions.append(
            [shared | job | {"chosen": int(at == pick)} for at, job in enumerate(candidates)]
        )
        return pick

    shift(decide, lambda **amounts: None, seed)
    return iter(decisions)


if __name__ == "__main__":
    from logs import main

    main(record)

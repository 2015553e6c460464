"""Time shail beside its peers, and print a table of the targets. docs/performance.md explains it.

python benchmarks/bench.py [ROW...]
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, median_low
from tempfile import TemporaryDirectory

import rates
import shail
from distance import delayed
from peers.common import CORES
from processes import Cost, Unavailable, cost_of, run_peer
from race.run import main as race
from scoreboard import TITLES, Figure, Line
from shail.simulation.launch import Launch
from suite.rows import ROWS as SUITE
from suite.run import REPORT_SEEDS
from suite.trial import demonstrations
from tables import print_header, print_row

RATE = "steps/s"


def totals() -> Iterator[Line]:
    yield from _against_simulators(
        "Cart-pole, greedy totals", rates.evaluating("cartpole"), "totals", 3
    )


def trajectories() -> Iterator[Line]:
    work, ours = "Cart-pole, sampled trajectories", rates.sampling()
    yield from _against_simulators(work, ours, "trajectories", None)
    yield Line(work, Figure(ours, RATE), _bytes_alone("trajectories"), least=0.6)


def driving() -> Iterator[Line]:
    ours = Figure(rates.evaluating("driving", one_core=True), RATE)
    yield Line("Driving, greedy totals, one core", ours, Figure(15e6, RATE, "goal"), least=1)


def play() -> Iterator[Line]:
    """A round trip's time drifts with the machine, so each side has the best of five turns."""
    for batch, name, least in (1, "dm_env_rpc", 1), (4096, "grpcio", None):
        turns = [
            (Figure(rates.playing(batch), RATE), _peer_rate(name, f"play_{name}")) for _ in range(5)
        ]
        ours, theirs = (max(side, key=lambda f: f.value or 0) for side in zip(*turns, strict=True))
        yield Line(f"`Play`, batch {batch:,}", ours, theirs, least)
    yield Line("`Play`, batch 4,096", ours, _bytes_alone("play"), least=0.6)


def start() -> Iterator[Line]:
    yield Line("`shail --help`", _seconds("--help", 9), Figure(0.3, "s", "goal"), most=1)
    with TemporaryDirectory() as empty:
        ours = _seconds("train driving", 1, NUMBA_CACHE_DIR=empty)
    yield Line("The first `shail train driving`", ours, Figure(20, "s", "goal"), most=1)


def training() -> Iterator[Line]:
    """Rows of the suite. A short training comes first, to fill the caches, and is not timed."""
    yield Line(
        "`shail train driving`", _seconds("train driving", 5), Figure(2.5, "s", "goal"), most=1
    )
    for name, limit in ("cartpole", 6), ("pendulum", 20), ("lander", 60):
        row = SUITE[name]
        with TemporaryDirectory() as folder, shail.connect(f"gym:{row.environment}") as sim:
            demonstrations(row, sim, REPORT_SEEDS[0]).save(
                Path(folder, "pairs.csv"), sim.environment
            )
            train = "train", f"gym:{row.environment}", "--demos=pairs.csv", "--shaping", row.shaping
            cost_of(*train, "--max-steps=1000", folder=folder)
            cost = cost_of(*train, f"--max-steps={row.max_steps}", folder=folder)
        ours = Figure(cost.seconds, "s", f"{cost.megabytes:.0f} MB")
        yield Line(f"`shail train gym:{row.environment}`", ours, Figure(limit, "s", "goal"), most=1)


def handwriting() -> Iterator[Line]:
    for features, limit in ("linear", 15), ("rbf", 60):
        ours = _seconds(f"train handwriting --pairs 4617 --features {features}", 1)
        yield Line(
            f"Handwriting, whole fold, `{features}`", ours, Figure(limit, "s", "goal"), most=1
        )


def distance() -> Iterator[Line]:
    with Launch(["driving"]) as server, delayed(server.client.address, 0.002) as proxy:
        commands = [f"train driving --simulator {to}" for to in (proxy, server.client.address)]
        in_turn = [[_cost(command).seconds for command in commands] for _ in range(3)]
    far, near = map(median, zip(*in_turn, strict=True))
    work = "`shail train driving`, 2 ms each way"
    yield Line(work, Figure(far, "s"), Figure(near, "s", "loopback"), most=1.5)


def cores() -> Iterator[Line]:
    for env in "driving", "cartpole":
        ours, one = rates.evaluating(env), rates.evaluating(env, one_core=True)
        work = f"`Rollout` of {env}, {CORES} cores"
        yield Line(work, Figure(ours, RATE), Figure(one, RATE, "one core"), least=1.7)


ROWS: list[Callable[[], Iterator[Line]]] = [
    *(totals, trajectories, driving, play, start, training, handwriting, distance, cores)
]


def _against_simulators(work: str, ours: float, kind: str, least: float | None) -> Iterator[Line]:
    for name, script in (
        ("gymnax", ["roll_gymnax"]),
        ("Gymnasium", ["roll_vector", "gymnasium"]),
        ("EnvPool", ["roll_vector", "envpool"]),
    ):
        yield Line(work, Figure(ours, RATE), _peer_rate(name, *script, kind), least)


def _bytes_alone(kind: str) -> Figure:
    """With glibc told to keep its buffers, as shail's server does."""
    keep = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**25))
    return _peer_rate("grpcio", "carry_bytes", kind, **keep)


def _peer_rate(name: str, *script: str, **variables: str) -> Figure:
    try:
        found = run_peer("simulators", *script, **variables)[1]
    except Unavailable as reason:
        return Figure(None, note=f"{name}: {reason}")
    return Figure(found["rate"], RATE, f"{name}, {found['setup']}")


def _cost(command: str, **variables: str) -> Cost:
    with TemporaryDirectory() as empty:
        return cost_of(*command.split(), folder=empty, **variables)


def _seconds(command: str, repeats: int = 3, **variables: str) -> Figure:
    """The median run of a whole `shail` command. A very short one ends before memory is read."""
    cost = median_low(_cost(command, **variables) for _ in range(repeats))
    return Figure(cost.seconds, "s", f"{cost.megabytes:.0f} MB" if cost.seconds > 1 else "")


def main() -> None:
    rows = {row.__name__: row for row in ROWS}
    known = [*rows, "race"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"{', '.join(known)}; by default all")
    names = parser.parse_args().rows or known
    for unknown in set(names) - set(known):
        parser.error(f"There is no row {unknown!r}. Choose from {', '.join(known)}.")
    if chosen := [rows[name] for name in names if name in rows]:
        for env in "driving", "cartpole", "handwriting":
            shail.connect(env).close()  # Compiles its kernels, if they are not yet cached.
        print_header(*TITLES)
        for row in chosen:
            for line in row():
                print_row(*line.cells())
    if "race" in names:
        race([])


if __name__ == "__main__":
    main()

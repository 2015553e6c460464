"""Race shail and its peers to a good policy, print the standings and draw the curves.

    make race ARGS="pendulum --contestants shail sac --seeds 100 101 --jobs 2"

Each outcome is kept as soon as it is known, so the same command carries on where it stopped.
The tables and plots show all that is kept of the tasks.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from peers.common import CORES
from peers.tuned import PEERS
from processes import HERE
from race.heats import OURS, read_outcomes, run_heats
from race.plot import save_plot
from race.standings import Field, print_standings
from suite.run import REPORT_SEEDS

BOUNDS = {"cartpole": 30, "acrobot": 60, "pendulum": 90, "lander": 100, "continuous-lander": 100}
"""In seconds."""
CONTESTANTS = {task: [*OURS, *peers] for task, peers in PEERS.items()}


def read_flags(arguments: Sequence[str] | None) -> argparse.Namespace:
    names = list(dict.fromkeys(name for field in CONTESTANTS.values() for name in field))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("tasks", nargs="*", choices=PEERS, metavar="TASK", help=", ".join(PEERS))
    add(
        "--contestants",
        nargs="*",
        choices=[*names, "peers"],
        default=names,
        metavar="NAME",
        help=f"{', '.join(names)}, or peers; with no name, nothing is run",
    )
    add("--seeds", type=int, nargs="+", default=REPORT_SEEDS[:1])
    add("--seconds", type=float, help="each run's bound; a higher one repeats the stopped runs")
    add("--again", action="store_true", help="replace the outcomes that are kept")
    add("--jobs", type=int, choices=range(1, CORES + 1), default=1, help="runs at a time")
    add("--store", type=Path, default=HERE.parent / "runs/race.jsonl")
    add("--figures", type=Path, default=HERE.parent / "docs/figures")
    flags = parser.parse_args(arguments)
    flags.tasks = flags.tasks or list(PEERS)
    if "peers" in flags.contestants:
        flags.contestants += [name for name in names if name not in OURS]
    return flags


def main(arguments: Sequence[str] | None = None) -> None:
    flags = read_flags(arguments)
    known = read_outcomes(flags.store)
    wanted = {
        (task, name, seed): flags.seconds or BOUNDS[task]
        for seed in flags.seeds
        for task in flags.tasks
        for name in CONTESTANTS[task]
        if name in flags.contestants
    }
    missing = {
        key: bound
        for key, bound in wanted.items()
        if flags.again or key not in known or not known[key].stands_for(bound)
    }
    for outcome in run_heats(missing, flags.store, flags.jobs):
        known[outcome.key] = outcome
        end = "{:,} steps, {:.1f} s, return {:.0f}".format(*outcome.curve[-1])
        print(*outcome.key, "arrived:" if outcome.arrived else "fell short:", end, file=sys.stderr)

    fields: dict[str, Field] = {}
    for task in flags.tasks:
        for name in CONTESTANTS[task]:
            if runs := [outcome for key, outcome in known.items() if key[:2] == (task, name)]:
                fields.setdefault(task, {})[name] = runs
    print_standings(fields)
    for task, field in fields.items():
        save_plot(flags.figures / f"race-{task}.png", task, field)


if __name__ == "__main__":
    main()

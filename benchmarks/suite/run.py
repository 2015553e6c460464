"""Train on the rows of the suite, and print each beside its teacher, cloning and target.

    make suite ARGS="pendulum reacher --seeds 100 101 102"

Each outcome is kept as soon as it is known, so the same command carries on where it stopped.
"""

import argparse
import json
import logging
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from math import lcm
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.stats import trim_mean

from shail.common.formatting import number
from suite.rows import ROWS
from suite.trial import Outcome, Trial, run_trial
from tables import print_header, print_row

REPORT_SEEDS = range(120, 130)
"""The solver was tuned on seeds below these."""


def kept(store: Path) -> list[Outcome]:
    store.parent.mkdir(parents=True, exist_ok=True)
    store.touch()
    return msgspec.json.Decoder(Outcome).decode_lines(store.read_bytes())


def run_missing(trials: list[Trial], store: Path, jobs: int, trace: bool) -> None:
    known = [outcome.trial for outcome in kept(store)]
    missing = [trial for trial in trials if trial not in known]
    with ProcessPoolExecutor(jobs, get_context("spawn"), _log_turns, (trace,)) as pool:
        for done in as_completed([pool.submit(run_trial, trial) for trial in missing]):
            with store.open("ab") as file:
                file.write(msgspec.json.encode(done.result()) + b"\n")


def print_table(by_row: dict[str, list[Outcome]]) -> None:
    titles = "Teacher", "Cloning", "SHAIL", "Worst seed", "Wanted", "Met", "Steps", "Seconds"
    print_header("Row", "Seeds", *titles, "Networks")
    for name, outcomes in by_row.items():
        teacher, cloning, score, steps, seconds = (
            float(np.mean([getattr(outcome, field) for outcome in outcomes]))
            for field in ("teacher", "cloning", "score", "steps", "seconds")
        )
        wanted, worst = ROWS[name].wanted, min(outcome.score for outcome in outcomes)
        met = None if wanted is None else "yes" if score >= wanted else "**no**"
        scores = map(number, (teacher, cloning, score, worst, wanted))
        networks = sum(outcome.policy == "network" for outcome in outcomes)
        print_row(name, len(outcomes), *scores, met, f"{steps:,.0f}", f"{seconds:.0f}", networks)
    print("\nThe share of the gap from random to teacher, as an interquartile mean (95% interval):")
    for label, field in ("SHAIL", "score"), ("Cloning", "cloning"):
        shares = [[each.share(getattr(each, field)) for each in row] for row in by_row.values()]
        print("{} {:.2f} ({:.2f} to {:.2f})".format(label, *interquartile_mean(shares)))


def interquartile_mean(rows: list[list[float]]) -> tuple[float, float, float]:
    """Over all trials, with an interval from resampling each row's (Agarwal et al. 2021).

    Each row counts alike, however many seeds it has.
    """
    rng, count = np.random.default_rng(0), lcm(*map(len, rows))

    def pooled(rows: Iterable[Any]) -> Any:
        return np.concat([np.repeat(row, count // np.shape(row)[-1], -1) for row in rows], axis=-1)

    resampled = pooled(rng.choice(row, (2000, len(row))) for row in rows)
    low, high = np.quantile(trim_mean(resampled, 0.25, axis=1), [0.025, 0.975])
    return float(trim_mean(pooled(rows), 0.25)), float(low), float(high)


def _log_turns(wanted: bool) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("shail.solver").setLevel(logging.DEBUG if wanted else logging.INFO)


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, nargs="+", default=REPORT_SEEDS)
    parser.add_argument("--max-steps", type=int, help="in place of each row's own; 0 for no limit")
    parser.add_argument("--kept", action="store_true", help="train nothing, and show what is kept")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--trace", action="store_true", help="show each turn of the solver")
    parser.add_argument(
        "--store", type=Path, default=Path(__file__).parents[2] / "runs/suite.jsonl"
    )
    return parser


def limits_of(flags: argparse.Namespace) -> dict[str, int | None]:
    """For each row that is asked for."""
    return {
        name: ROWS[name].max_steps if flags.max_steps is None else flags.max_steps or None
        for name in flags.rows or ROWS
    }


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--tuning", type=json.loads, default={}, help="changes, as a JSON object")
    flags = parser.parse_args()
    limits = limits_of(flags)
    trials = [
        Trial(n, seed, limit, flags.tuning) for seed in flags.seeds for n, limit in limits.items()
    ]
    if not flags.kept:
        run_missing(trials, flags.store, flags.jobs, flags.trace)
    outcomes = [outcome for outcome in kept(flags.store) if outcome.trial in trials]
    by_row = {name: [o for o in outcomes if o.trial.row == name] for name in limits}
    print_table({name: row for name, row in by_row.items() if row})


if __name__ == "__main__":
    main()

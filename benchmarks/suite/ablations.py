"""Train without each part of the default solver in turn, and print what that does to each row.

    make ablations ARGS="pendulum reacher --seeds 110 111"

It shares the suite's store, and so resumes as the suite does.
"""

from typing import Any

import numpy as np

from shail.solvers.default.tuning import DEFAULT
from suite.run import kept, limits_of, options, run_missing
from suite.trial import Trial
from tables import print_header, print_row


def without(search: str) -> dict[str, Any]:
    return {"searches": [name for name in DEFAULT.searches if name != search]}


ABLATIONS: dict[str, dict[str, Any]] = {
    "Nothing": {},
    "The model": {"uses_model": False},
    "The search in the model": without("model"),
    "Cross-entropy in the simulator": without("cross-entropy"),
    "The natural gradient": without("natural gradient"),
    "The actor-critic": without("actor-critic"),
    "The pull, and the price of effort": {"pull": [1e-3, 1e-3], "effort_price": 0},
}


def main() -> None:
    flags = options(__doc__).parse_args()
    limits = limits_of(flags)

    def trials(row: str, changes: dict[str, Any]) -> list[Trial]:
        return [Trial(row, seed, limits[row], changes) for seed in flags.seeds]

    if not flags.kept:
        wanted = [t for row in limits for each in ABLATIONS.values() for t in trials(row, each)]
        run_missing(wanted, flags.store, flags.jobs, flags.trace)
    outcomes = kept(flags.store)

    def share(row: str, changes: dict[str, Any]) -> str | None:
        """Of the gap from random to teacher."""
        shares = [o.share(o.score) for o in outcomes if o.trial in trials(row, changes)]
        return f"{np.mean(shares):.2f}" if shares else None

    print_header("Left out", *limits)
    for name, changes in ABLATIONS.items():
        print_row(name, *(share(row, changes) for row in limits))


if __name__ == "__main__":
    main()

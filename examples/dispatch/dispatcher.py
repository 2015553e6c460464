"""A simulated dispatcher, in place of a person. `python dispatcher.py [SEED]` prints a log."""

import csv
import sys

from repairs import PROMISED, TRAVEL, shift


def choose(call, legal):
    """The depot that would arrive first, or the contractor if that one would be late."""
    arrival = {
        depot: call[f"{depot}_backlog"] + TRAVEL[depot][call["zone"]]
        for depot in TRAVEL
        if depot in legal
    }
    in_time = [depot for depot in arrival if arrival[depot] <= PROMISED[call["priority"]]]
    return min(in_time, key=arrival.get, default="contractor")


def write_log(file, seed=0):
    """One quiet night, with a quarter of the day's calls. It says little about a rush."""
    rows = []

    def decide(call, legal):
        rows.append(call | {"action": choose(call, legal)})
        return rows[-1]["action"]

    shift(decide, lambda **amounts: None, seed, calls_per_hour=1, hours=12)
    writer = csv.DictWriter(file, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    write_log(sys.stdout, *map(int, sys.argv[1:]))

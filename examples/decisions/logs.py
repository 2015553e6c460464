"""What the three simulators share: writing a simulated teacher's decisions as a spreadsheet."""

import csv
import sys
from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

type Row = dict[str, Any]
type Recorder = Callable[[int], Iterator[list[Row]]]
"""Plays the episode with this seed, and gives the rows of each decision."""


def write_log(record: Recorder, path: str, decisions: int, seed: int = 0) -> None:
    """Logs with different seeds share no episode."""
    episodes = map(record, count(1000 * (seed + 1)))
    rows = list(chain.from_iterable(islice(chain.from_iterable(episodes), decisions)))
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main(record: Recorder) -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(f"Usage: python {sys.argv[0]} LOG.csv DECISIONS [SEED]")
    write_log(record, sys.argv[1], *map(int, sys.argv[2:]))

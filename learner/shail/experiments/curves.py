"""Means over repeats, with 95% confidence intervals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from shail.common import formatting
from shail.common.statistics import Ratio
from shail.experiments.jobs import Row


class Estimate(NamedTuple):
    mean: float
    interval: float | None
    """Half its width, by Student's t. None for a single value."""
    repeats: int

    def __str__(self) -> str:
        return formatting.estimate(self.mean, self.interval)


def estimate(values: Sequence[float]) -> Estimate:
    ratio = Ratio()
    ratio.add(np.array(values, float), np.ones(len(values)))
    return Estimate(float(np.mean(values)), ratio.interval, len(values))


def curve(rows: Iterable[Row], method: str, measure: str) -> dict[int, Estimate]:
    """A column of `results.csv` against pairs, over the cells that have it."""
    values = defaultdict(list)
    for row in rows:
        if row.method == method and getattr(row, measure) is not None:
            values[row.pairs].append(getattr(row, measure))
    return {pairs: estimate(values[pairs]) for pairs in sorted(values)}


def methods_of(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(row.method for row in rows))


def pair_counts(rows: Iterable[Row]) -> list[int]:
    """Without the expert's 0."""
    return sorted({row.pairs for row in rows} - {0})


def main_measure(rows: Iterable[Row]) -> str:
    """The score. Where there is none, the shaping value stands in."""
    return "score" if any(row.score is not None for row in rows) else "shaping_value"

"""Judging fits on pairs that they never saw."""

import numpy as np

from shail_protocol.episodes import Flags, Floats

FOLDS = 5
MOST_PAIRS = 20_000
"""Only the first so many take part."""

FEWEST_PAIRS = 100
"""Below this, held-out pairs are too few to overrule the simplest choice."""

CLEAR = 2.0
"""A `lead` that is no luck."""


def folds(pairs: int) -> list[Flags]:
    """The rows that each fold holds out. Neighbours are near copies, so each is one block."""
    count = min(FOLDS, pairs)
    return [np.arange(pairs) * count // pairs == fold for fold in range(count)]


def lead(agreement: Floats, rival: Floats) -> float:
    """By how many standard errors one fit agrees with the first pairs better than its rival.

    For choices, this is McNemar's z.
    """
    gains = agreement[: len(rival)] - rival[: len(agreement)]
    return float(gains.sum() / max(np.linalg.norm(gains), 1e-9))

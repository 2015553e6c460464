"""What shail and its peers share in a race: the policy, the cores and the stopwatch.

A peer's script prints its findings last, as one line of JSON.
"""

import json
import os
import time
from collections.abc import Callable, Mapping

import numpy as np

HORIZON = 500
SLOPES = np.array([0.1, 0.4, 3.0, 1.0]) * 20
"""The logit of pushing right. Greedy or sampled, it balances the pole for a whole episode."""
CORES = len(os.sched_getaffinity(0))


def rate(work: Callable[[], int], seconds: float = 0.3, rounds: int = 3) -> float:
    """Steps a second in the best round, after one call to warm up. `work` gives its steps."""
    work()
    rates = []
    for _ in range(rounds):
        started, steps = time.perf_counter(), 0
        while (spent := time.perf_counter() - started) < seconds:
            steps += work()
        rates.append(steps / spent)
    return max(rates)


def report(**findings: object) -> None:
    print(json.dumps(findings))


def report_fastest(setups: Mapping[str, Callable[[], int]]) -> None:
    """Try each setup briefly, and then time the fastest in full."""
    tried = {name: rate(work, 0.1, 1) for name, work in setups.items()}
    fastest = max(tried, key=tried.__getitem__)
    report(rate=max(rate(setups[fastest]), tried[fastest]), setup=fastest)

"""Cart-pole in a vector environment. Arguments: gymnasium|envpool totals|trajectories.

Gymnasium's is its NumPy form, which runs on one core. EnvPool has a thread for each core.
"""
# mypy: disable-error-code="import-not-found"

import sys
from functools import partial
from typing import Any

import numpy as np

from peers.common import CORES, SLOPES, report_fastest

STEPS_AT_ONCE = 50


def make(library: str, batch: int) -> Any:
    if library == "envpool":
        import envpool

        return envpool.make_gymnasium("CartPole-v1", num_envs=batch, num_threads=CORES)
    import gymnasium

    return gymnasium.make_vec("CartPole-v1", batch, "vector_entry_point")


def play(envs: Any, batch: int, whole: bool) -> int:
    rng, slopes = np.random.default_rng(0), SLOPES.astype(np.float32)
    totals, kept = np.zeros(batch), []
    observations, _ = envs.reset()
    for _ in range(STEPS_AT_ONCE):
        logits = observations @ slopes
        actions = rng.random(batch, np.float32) < 1 / (1 + np.exp(-logits)) if whole else logits > 0
        observations, rewards, *_ = envs.step(actions.astype(np.int32))
        if whole:
            kept.append((observations, actions, rewards))
        else:
            totals += rewards
    return batch * STEPS_AT_ONCE


if __name__ == "__main__":
    library, whole = sys.argv[1], sys.argv[2] == "trajectories"
    report_fastest(
        {
            f"batch {batch:,}": partial(play, make(library, batch), batch, whole)
            for batch in ((256, 1024, 4096) if library == "envpool" else (4096, 16_384, 65_536))
        }
    )

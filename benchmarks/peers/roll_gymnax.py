"""Cart-pole episodes in gymnax. The argument is `totals` or `trajectories`.

A whole batch of episodes is one compiled scan, with a device for each core. It calls `step_env`,
which spares gymnax the random reset that `step` computes at every step.
"""
# mypy: disable-error-code="import-not-found"

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from peers.common import CORES, HORIZON, SLOPES, report_fastest

jax.config.update("jax_num_cpu_devices", CORES)  # Before gymnax, whose import starts JAX.

import gymnax  # noqa: E402

ENV, PARAMETERS = gymnax.make("CartPole-v1")


def play(batch: int, whole: bool, key: Any) -> Any:
    start_key, action_key = jax.random.split(key)
    reset = jax.vmap(ENV.reset_env, in_axes=(0, None))
    step = jax.vmap(ENV.step_env, in_axes=(None, 0, 0, None))

    def advance(carried: Any, draws: Any) -> Any:
        state, alive, total = carried
        variables = state.x, state.x_dot, state.theta, state.theta_dot
        logit: Any = sum(
            float(slope) * value for slope, value in zip(SLOPES, variables, strict=True)
        )
        action = (jax.nn.sigmoid(logit) > draws if whole else logit > 0).astype(jnp.int32)
        observation, state, reward, done, _ = step(key, state, action, PARAMETERS)
        kept = (observation, action.astype(jnp.uint8), alive) if whole else None
        return (state, alive & ~done, total + reward * alive), kept

    _, state = reset(jax.random.split(start_key, batch), PARAMETERS)
    draws = jax.random.uniform(action_key, (HORIZON, batch)) if whole else None
    first = state, jnp.ones(batch, bool), jnp.zeros(batch)
    (_, _, totals), kept = jax.lax.scan(advance, first, draws, HORIZON)
    return totals.sum(), kept


def prepare(batch: int, whole: bool, generator: str) -> Callable[[], int]:
    everywhere = jax.pmap(partial(play, batch, whole))
    keys = jax.random.split(jax.random.key(0, impl=generator), CORES)
    return lambda: int(jax.device_get(jax.block_until_ready(everywhere(keys))[0]).sum())


if __name__ == "__main__":
    whole = sys.argv[1] == "trajectories"
    report_fastest(
        {
            f"batch {batch:,} a core, {generator}": prepare(batch, whole, generator)
            for batch in (256, 1024, 4096, 16_384)
            for generator in ("threefry2x32", "rbg")[: 1 + whole]
        }
    )

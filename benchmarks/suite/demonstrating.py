"""A row's simulated demonstrations on Gymnasium."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np

from suite.rows import Row


class Step(NamedTuple):
    """shail is given the first three. A peer's replay can use the rest."""

    observation: Any
    action: Any
    episode: int
    reward: float
    next_observation: Any
    terminated: bool


def demonstrated_steps(row: Row, seed: int) -> list[Step]:
    """The first steps of the teacher's episodes."""
    assert callable(row.teacher)
    env, rng, steps = gymnasium.make(row.environment), np.random.default_rng(seed), list[Step]()
    env.action_space.seed(seed)
    episode, over = 0, True
    while len(steps) < row.pairs:
        if over:
            episode, observation = episode + 1, env.reset(seed=int(rng.integers(10**6)))[0]
        slips = rng.random() < row.slips
        action = env.action_space.sample() if slips else row.teacher(env, observation)
        after, reward, terminated, truncated, _ = env.step(action)
        steps.append(Step(observation, action, episode, float(reward), after, bool(terminated)))
        observation, over = after, terminated or truncated
    return steps

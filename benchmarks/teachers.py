"""Simulated teachers for Gymnasium's tasks, as `--expert teachers:NAME` takes them."""

from functools import cache
from typing import Any

import gymnasium
import numpy as np

from shail_protocol.episodes import Flags, Floats


def cartpole(features: Floats, legal: Flags) -> Any:
    return features @ [0.1, 0.4, 3.0, 1.0] > 0


def cartpole_left(features: Floats, legal: Flags) -> Any:
    """Holds x near −1."""
    return (features + np.array([1, 0, 0, 0])) @ [0.4, 0.8, 4.0, 1.0] > 0


def acrobot(features: Floats, legal: Flags) -> Any:
    """Pumps energy into the swing."""
    return np.where(features[:, 5] - 0.5 * features[:, 4] > 0, 2, 0)


def mountain_car(features: Floats, legal: Flags) -> Any:
    return np.where(features[:, 1] > 0, 2, 0)


def lunar_lander(features: Floats, legal: Flags) -> Any:
    """Gymnasium's own heuristic, which is not linear."""
    from gymnasium.envs.box2d import lunar_lander

    heuristic: Any = lunar_lander.heuristic
    return [heuristic(_made("LunarLander-v3"), state) for state in features]


def blackjack(features: Floats, legal: Flags) -> Any:
    total, dealer, soft = features.T
    return total < np.where(soft, 18, np.where((dealer >= 2) & (dealer <= 6), 12, 17))


def frozen_lake(features: Floats, legal: Flags) -> Any:
    return _best_actions("FrozenLake-v1")[features[:, 0].astype(int)]


@cache
def _made(name: str) -> Any:
    return gymnasium.make(name).unwrapped


@cache
def _best_actions(name: str) -> Any:
    """By value iteration on the task's table of transitions."""
    table = _made(name).P
    values = np.zeros((len(table), len(table[0])))
    for _ in range(300):
        best = values.max(axis=1)
        for state, row in table.items():
            for action, outcomes in row.items():
                values[state, action] = sum(
                    chance * (reward + 0.99 * best[after] * (not over))
                    for chance, after, reward, over in outcomes
                )
    return values.argmax(axis=1)

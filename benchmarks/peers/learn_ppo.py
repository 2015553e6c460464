"""Stable-Baselines3's PPO on CartPole-v1, scored as it learns.

It reports the return after each stretch of training, and the seconds that scoring took, so that
only the last scoring need count against it.
"""
# mypy: disable-error-code="import-not-found"

import argparse
import time
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from peers.common import report

EPISODES = 20
TUNED: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 20,
    "gamma": 0.98,
    "gae_lambda": 0.8,
    "learning_rate": 1e-3,
}
"""For eight environments, after the RL Zoo's settings for this task. The defaults are slower."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--goal", type=float, default=float("inf"))
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--stretch", type=int, default=512, help="steps between scorings")
    flags = parser.parse_args()

    torch.set_num_threads(1)  # So small a network is slower on more.
    envs = make_vec_env("CartPole-v1", 8, flags.seed)
    model = PPO("MlpPolicy", envs, seed=flags.seed, **TUNED)
    trials = make_vec_env("CartPole-v1", EPISODES, flags.seed + 10**6)
    steps, returns, scoring = [0], [0.0], []
    while steps[-1] < flags.steps and returns[-1] < flags.goal:
        model.learn(flags.stretch, reset_num_timesteps=False)
        started = time.perf_counter()
        returns.append(float(evaluate_policy(model, trials, EPISODES)[0]))
        scoring.append(time.perf_counter() - started)
        steps.append(model.num_timesteps)
    report(steps=steps[1:], returns=returns[1:], scoring_seconds=scoring)


if __name__ == "__main__":
    main()

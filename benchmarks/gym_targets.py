"""shail on Gymnasium's tasks at default settings, with each policy scored in plain Gymnasium.

python benchmarks/gym_targets.py [--seeds 20] [TEACHER... | speed]

lunar_lander and speed need `pip install box2d`, and run only when they are named.
"""

import argparse
from typing import Any

import gymnasium
import numpy as np

import own_speed
import shail
import teachers
from shail.experiments.curves import estimate

TASKS = {
    "cartpole": ("CartPole-v1", 10),
    "cartpole_left": ("CartPole-v1", 400),
    "acrobot": ("Acrobot-v1", 10),
    "mountain_car": ("MountainCar-v0", 10),
    "frozen_lake": ("FrozenLake-v1", 20),
    "blackjack": ("Blackjack-v1", 20),
    "lunar_lander": ("LunarLander-v3", 400),
}
FIRST_SEED = 1000
STEPS_TO_SCORE = 5000


def play(name: str, policy: shail.Policy, seed: int) -> tuple[float, float]:
    """The mean return of whole episodes, and the mean of the first feature at their ends."""
    env, returns, ends, steps = gymnasium.make(name), list[float](), [], 0
    observation, _ = env.reset(seed=seed)
    while steps < STEPS_TO_SCORE or len(returns) < 10:
        total, over = 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, over, steps = total + float(reward), terminated or truncated, steps + 1
        returns.append(total)
        ends.append(np.ravel(observation)[0])
        observation, _ = env.reset()
    return float(np.mean(returns)), float(np.mean(ends))


def learn(teacher: str, seeds: int, max_steps: int | None, count: int | None) -> None:
    name, pairs = TASKS[teacher]
    rows: list[Any] = []
    with shail.connect(f"gym:{name}") as sim:
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            demos = sim.demonstrate(count or pairs, getattr(teachers, teacher), seed)
            run = shail.train(sim, demos, seed=seed, eval_episodes=0, max_steps=max_steps)
            cloned = play(name, run.il, seed)[0]
            rows.append((*play(name, run.policy, seed), cloned, run.summary.simulator_steps))
    ours, end, cloning, steps = map(estimate, zip(*rows, strict=True))
    print(
        f"{teacher}, {len(demos)} pairs, {seeds} seeds: SHAIL {ours}, cloning {cloning}, "
        f"{steps.mean:,.0f} steps, obs0 at the end {end}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS)[:-1])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--pairs", type=int)
    parser.add_argument("--max-steps", type=int)
    flags = parser.parse_args()
    for task in flags.tasks:
        if task == "speed":
            own_speed.main()
        else:
            learn(task, flags.seeds, flags.max_steps, flags.pairs)


if __name__ == "__main__":
    main()

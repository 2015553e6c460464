"""Write log.csv: a simulated operator's first 30 decisions, which is all that shail gets to see."""

import csv
from pathlib import Path

import gymnasium
from sump import FAST, OFF, SLOW


def operator(level, inflow):
    expected = level + 3 * inflow
    return FAST if expected > 0.85 else SLOW if expected > 0.5 else OFF


if __name__ == "__main__":
    env = gymnasium.make("Sump-v0")
    observation, _ = env.reset(seed=0)
    with Path(__file__).with_name("log.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["step", "level", "inflow", "action"])
        for step in range(30):
            action = operator(*observation)
            writer.writerow([step, *(f"{value:.4f}" for value in observation), action])
            observation, *_ = env.step(action)

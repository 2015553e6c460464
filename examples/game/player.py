"""Simulate a person at the keyboard: `python player.py play.csv STEPS SEED`.

The player sees the screen a step late, presses at some moment after that, and sometimes slips.
"""

import csv
import sys
from pathlib import Path

import gymnasium
import numpy as np
from runner import IDLE, JUMP, LEFT, RIGHT, SHOOT, SLIDE

ALERTNESS, SLIPS = 0.35, 0.03


def play(path: Path, steps: int, seed: int) -> None:
    env, rng = gymnasium.make("Runner-v0"), np.random.default_rng(seed)
    rows: list[list[float]] = []
    while len(rows) < steps:
        state, info = env.reset(seed=int(rng.integers(2**32)))
        episode, seen, over = len(rows), np.zeros(4), False
        while not over:
            legal, action = info["action_mask"], IDLE
            if rng.random() < SLIPS:
                action = rng.choice(np.flatnonzero(legal))
            elif seen.any() and state[:4].any() and rng.random() < ALERTNESS:
                wanted = (JUMP, SLIDE, LEFT if legal[LEFT] else RIGHT, SHOOT)[seen.argmax()]
                action = wanted if legal[wanted] else IDLE
            rows.append([episode, *state.tolist(), action, *legal.tolist()])
            seen = state[:4]
            state, _, _, over, info = env.step(action)

    features, flags = [f"obs{k}" for k in range(7)], [f"legal_{k}" for k in range(6)]
    with path.open("x", newline="") as file:
        csv.writer(file).writerows([["episode", *features, "action", *flags], *rows[:steps]])


if __name__ == "__main__":
    play(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

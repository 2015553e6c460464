"""Clone the cart-pole pairs of a CSV file with imitation, then score the policy and save it."""
# mypy: disable-error-code="import-not-found"

import sys
from pathlib import Path

import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.util.logger import configure
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from peers.common import report

EPOCHS, EPISODES = 100, 20


def main() -> None:
    path = Path(sys.argv[1])
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    states = np.column_stack([table[name] for name in ("x", "x_dot", "theta", "theta_dot")])
    states, count = states.astype(np.float32), len(states)
    actions = np.isin(table["action"].astype(str), ("right", "1")).astype(np.int64)
    pairs = Transitions(states, actions, np.array([{}] * count), states, np.zeros(count, bool))

    torch.set_num_threads(1)  # So small a network is slower on more.
    torch.manual_seed(0)
    envs = make_vec_env("CartPole-v1", EPISODES, 0)
    cloner = BC(
        observation_space=envs.observation_space,
        action_space=envs.action_space,
        demonstrations=pairs,
        rng=np.random.default_rng(0),
        custom_logger=configure(path.parent, []),
    )
    cloner.train(n_epochs=EPOCHS, progress_bar=False)
    cloner.policy.save(path.with_suffix(".pt"))
    report(score=float(evaluate_policy(cloner.policy, envs, EPISODES)[0]))


if __name__ == "__main__":
    main()

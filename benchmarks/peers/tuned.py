"""The peers of the race, and their published settings for each task.

The settings are those of RL Baselines3 Zoo 2.9.2, and for DroQ those of SBX's README.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple


class Peer(NamedTuple):
    library: Literal["stable_baselines3", "sbx", "imitation"]
    algorithm: str
    uses: Literal["cloning", "replay", "sqil", "nothing"]
    """What it makes of the demonstrations."""
    steps: int = 0
    """The length of its tuned run, over which its schedules stretch."""
    settings: Mapping[str, Any] = {}
    envs: int = 1
    normalizes: bool = False


def falling(start: float) -> Callable[[float], float]:
    return lambda share_left: start * share_left


def ppo(steps: int, envs: int, normalizes: bool = False, **settings: Any) -> dict[str, Peer]:
    """A clone of a few pairs can be a worse start than none, so both are tried."""
    peer = Peer("stable_baselines3", "PPO", "cloning", steps, settings, envs, normalizes)
    return {"ppo": peer, "ppo-no-pairs": peer._replace(uses="nothing")}


def off_policy(algorithm: str, steps: int, **settings: Any) -> dict[str, Peer]:
    """In PyTorch, in JAX, and as the learner inside SQIL."""
    peer, name = Peer("stable_baselines3", algorithm, "replay", steps, settings), algorithm.lower()
    return {
        name: peer,
        f"sbx-{name}": peer._replace(library="sbx"),
        "sqil": peer._replace(uses="sqil"),
    }


def droq(steps: int, **settings: Any) -> dict[str, Peer]:
    """It starts after SBX's usual 100 steps. The README's 10,000 are for a run of a million."""
    settings |= {"gradient_steps": 20, "policy_delay": 20, "qf_learning_rate": 1e-3}
    settings["policy_kwargs"] = {"dropout_rate": 0.01, "layer_norm": True}
    return {"sbx-droq": Peer("sbx", "SAC", "replay", steps, settings)}


CLONING = {"cloning": Peer("imitation", "BC", "cloning")}
WIDE = {"net_arch": [256, 256]}
DQN = off_policy(
    "DQN",
    100_000,
    learning_rate=6.3e-4,
    batch_size=128,
    buffer_size=50_000,
    learning_starts=0,
    target_update_interval=250,
    train_freq=4,
    gradient_steps=-1,
    exploration_fraction=0.12,
    exploration_final_eps=0.1,
    policy_kwargs=WIDE,
)
LANDER_PPO = ppo(10**6, 16, n_steps=1024, gae_lambda=0.98, gamma=0.999, n_epochs=4, ent_coef=0.01)
del LANDER_PPO["ppo-no-pairs"]  # Its tuned run of a million steps is far beyond the bound.

PEERS: dict[str, dict[str, Peer]] = {
    "cartpole": CLONING
    | ppo(
        100_000,
        8,
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate=falling(1e-3),
        clip_range=falling(0.2),
    )
    | off_policy(
        "DQN",
        50_000,
        learning_rate=2.3e-3,
        batch_size=64,
        buffer_size=100_000,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=0.16,
        exploration_final_eps=0.04,
        policy_kwargs=WIDE,
    ),
    "acrobot": CLONING | ppo(10**6, 16, True, n_steps=256, gae_lambda=0.94, n_epochs=4) | DQN,
    "pendulum": CLONING
    | ppo(100_000, 4, n_steps=1024, gamma=0.9, learning_rate=1e-3, use_sde=True, sde_sample_freq=4)
    | off_policy("SAC", 20_000, learning_rate=1e-3)
    | droq(20_000, learning_rate=1e-3)
    | {
        "sbx-crossq": Peer(
            "sbx", "CrossQ", "replay", 20_000, {"policy_delay": 2, "policy_kwargs": WIDE}
        )
    },
    "lander": CLONING | LANDER_PPO | DQN,
    "continuous-lander": CLONING
    | LANDER_PPO
    | off_policy(
        "SAC",
        500_000,
        learning_rate=falling(7.3e-4),
        tau=0.01,
        learning_starts=10_000,
        policy_kwargs={"net_arch": [400, 300]},
    )
    | droq(500_000),
}

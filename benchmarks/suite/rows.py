"""The suite. One set of defaults serves every row: only what stands here differs between them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from suite import teachers

type Teacher = Callable[[Any, Any], Any]
"""teacher(environment, observation) gives an action."""


class Row(NamedTuple):
    environment: str
    teacher: str | Teacher | None
    """The name of a built-in domain's expert, or a function. An operations task has its own."""
    pairs: int
    shaping: str | None
    max_steps: int
    wanted: float | None
    """None where we set ourselves no figure."""
    history: int = 1
    slips: float = 0.0
    """The share of the demonstrated actions that are random."""
    episodes: int = 30
    """On which a policy is scored, with no shail in between."""
    flags: Mapping[str, Any] = {}


def seeing(function: Callable[[Any], Any]) -> Teacher:
    return lambda env, observation: function(observation.ravel())


def knowing(function: Callable[[Any], Any]) -> Teacher:
    """For a teacher who sees the true state, where the policy does not."""
    return lambda env, observation: function(env.unwrapped.state)


OURS, LANDER = "suite.tasks:", "LunarLander-v3"
ROWS = {
    "driving-e1": Row("driving", "e1", 20, None, 15_000, 10),
    "driving-e2": Row("driving", "e2", 100, None, 15_000, -2.4),
    "cartpole-e2": Row("cartpole", "e2", 20, None, 10_000, 800),
    "handwriting": Row("handwriting", "", 4617, None, 25_000, 0.83),
    "cartpole": Row("CartPole-v1", seeing(teachers.cartpole), 10, "reward", 1000, 490),
    "blind-cartpole": Row(
        OURS + "BlindCartPole-v0", knowing(teachers.cartpole), 200, "reward", 10_000, 475, history=2
    ),
    "acrobot": Row("Acrobot-v1", seeing(teachers.acrobot), 10, "reward", 3000, -90),
    "mountain-car": Row(
        "MountainCar-v0", seeing(teachers.mountain_car), 10, "reward", 60_000, -120
    ),
    "pendulum": Row("Pendulum-v1", seeing(teachers.pendulum), 200, "obs0 > 0.95", 2500, -170),
    "reacher": Row("Reacher-v5", seeing(teachers.reacher), 200, "reward_dist", 5000, -5.5),
    "lander": Row(LANDER, seeing(teachers.lander), 200, "reward", 30_000, 220),
    "lander-sparse": Row(LANDER, seeing(teachers.lander), 400, "terminated * reward", 50_000, 200),
    "continuous-lander": Row(
        "LunarLanderContinuous-v3", seeing(teachers.continuous_lander), 200, "reward", 30_000, 230
    ),
    "lava-gap": Row(
        "minigrid:MiniGrid-LavaGapS7-v0",
        lambda env, observation: teachers.shortest_path(env),
        50,
        "reward - terminated * (reward == 0)",
        20_000,
        0.9,
    ),
    "highway": Row(
        "highway_env:highway-fast-v0", seeing(teachers.highway), 260, "-crashed", 5000, 19
    ),
    # Operations. Wanted are 98%, 99% and all of the teacher's profit.
    "jobshop": Row("jobshop:shop", None, 320, None, 10_000, 690, episodes=200),
    "inventory": Row("inventory:store", None, 180, None, 5000, 4392, episodes=200),
    "battery": Row(
        "battery:site",
        None,
        288,
        None,
        10_000,
        134.1,
        episodes=1000,
        flags={"policy": "tree", "never": 'action == "discharge" and soc < 20'},
    ),
    # Tasks of other kinds: noisy dynamics, a noisy teacher, long episodes and useless features.
    "windy-pendulum": Row(
        OURS + "WindyPendulum-v0", seeing(teachers.pendulum), 200, "obs0 > 0.95", 5000, None
    ),
    "noisy-acrobot": Row(
        "Acrobot-v1", seeing(teachers.acrobot), 100, "reward", 5000, None, slips=0.3
    ),
    "tank": Row(
        OURS + "Tank-v0", seeing(teachers.tank), 20, "-abs(obs0 - 0.5)", 20_000, None, episodes=5
    ),
    "cluttered-cartpole": Row(
        OURS + "ClutteredCartPole-v0", seeing(teachers.cartpole), 50, "reward", 20_000, None
    ),
    "long-climb": Row(
        "MountainCarContinuous-v0", seeing(teachers.climber), 20, "reward", 20_000, None
    ),
}

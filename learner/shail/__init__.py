"""Teach a policy from a handful of demonstrations plus a rule of thumb.

with shail.connect("driving") as sim:
    run = shail.train(sim, sim.demonstrate(100), shaping="-collision - shoulder")
run.save("runs/mine")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shail.demonstrations import Demonstrations as Demonstrations
    from shail.evaluation import evaluate as evaluate
    from shail.policy import Policy as Policy
    from shail.policy import load_policy as load_policy
    from shail.problem import Problem as Problem
    from shail.readers import load_demonstrations as load_demonstrations
    from shail.rewards import Steps as Steps
    from shail.run import Run as Run
    from shail.run import load_run as load_run
    from shail.simulator import Simulator as Simulator
    from shail.simulator import connect as connect
    from shail.training import train as train
    from shail_protocol.errors import ShailError as ShailError

# Each name is imported on first use, so that a deployed policy loads with NumPy alone.
_HOMES = {
    "Demonstrations": "shail.demonstrations",
    "Policy": "shail.policy",
    "Problem": "shail.problem",
    "Run": "shail.run",
    "ShailError": "shail_protocol.errors",
    "Simulator": "shail.simulator",
    "Steps": "shail.rewards",
    "connect": "shail.simulator",
    "evaluate": "shail.evaluation",
    "load_demonstrations": "shail.readers",
    "load_policy": "shail.policy",
    "load_run": "shail.run",
    "train": "shail.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shail' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

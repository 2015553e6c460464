"""Teach a policy from a handful of demonstrations plus a rule of thumb.

with shail.connect("driving") as sim:
    run = shail.train(sim, sim.demonstrate(100), shaping="-collision - shoulder")
run.save("runs/mine")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shail.asking.questions import ask as ask
    from shail.data.demonstrations import Demonstrations as Demonstrations
    from shail.data.readers import load_demonstrations as load_demonstrations
    from shail.policies.files import load_policy as load_policy
    from shail.policies.policy import Policy as Policy
    from shail.problem import Problem as Problem
    from shail.rewards.reward import Steps as Steps
    from shail.runs.comparison import compare as compare
    from shail.runs.evaluation import evaluate as evaluate
    from shail.runs.run import Run as Run
    from shail.runs.run import load_run as load_run
    from shail.simulation.simulator import Simulator as Simulator
    from shail.simulation.simulator import connect as connect
    from shail.simulation.teachers import record as record
    from shail.training import train as train
    from shail_protocol.errors import ShailError as ShailError

# Each name is imported on first use, so that a deployed policy loads with NumPy alone.
_HOMES = {
    "Demonstrations": "shail.data.demonstrations",
    "Policy": "shail.policies.policy",
    "Problem": "shail.problem",
    "Run": "shail.runs.run",
    "ShailError": "shail_protocol.errors",
    "Simulator": "shail.simulation.simulator",
    "Steps": "shail.rewards.reward",
    "ask": "shail.asking.questions",
    "compare": "shail.runs.comparison",
    "connect": "shail.simulation.simulator",
    "evaluate": "shail.runs.evaluation",
    "load_demonstrations": "shail.data.readers",
    "load_policy": "shail.policies.files",
    "load_run": "shail.runs.run",
    "record": "shail.simulation.teachers",
    "train": "shail.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shail' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__

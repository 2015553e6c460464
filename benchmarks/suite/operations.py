"""The rows that are the simulations of examples/decisions, with their simulated logs."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import shail

FOLDER = Path(__file__).parents[2] / "examples" / "decisions"
sys.path.append(str(FOLDER))

type Decide = Callable[..., Any]


class Workplace:
    """`name` is module:simulation."""

    def __init__(self, name: str) -> None:
        module, simulation = name.split(":")
        self._module = import_module(module)
        self.simulation, self.teacher = (
            getattr(self._module, simulation),
            TEACHERS[name](self._module),
        )

    def demonstrations(self, sim: shail.Simulator, pairs: int, seed: int) -> shail.Demonstrations:
        with TemporaryDirectory() as folder:
            import_module("logs").write_log(self._module.record, f"{folder}/log.csv", pairs, seed)
            return shail.load_demonstrations(f"{folder}/log.csv", sim)

    def following(self, policy: shail.Policy) -> Decide:
        def decide(state: Any, **candidates: Any) -> Any:
            action = policy.predict(state, **candidates)
            return policy.actions[action] if isinstance(self.simulation.actions, list) else action

        return decide

    def at_random(self) -> Decide:
        rng = Random(0)
        return lambda state, candidates=(): rng.choice(
            range(len(candidates)) if candidates else self.simulation.actions
        )

    def profit(self, decide: Decide, seeds: range) -> float:
        """The mean of an episode, with no shail in between."""
        earned = list[float]()
        for seed in seeds:
            self.simulation.run(decide, lambda profit=0, **_: earned.append(profit), seed)
        return sum(earned) / len(seeds)


TEACHERS: dict[str, Callable[[Any], Decide]] = {
    "jobshop:shop": lambda module: lambda state, candidates: module.dispatcher(candidates),
    "inventory:store": lambda module: module.buyer,
    "battery:site": lambda module: module.OPERATORS[0],
}

"""Small plants to hold at a target, and their simulated teachers. Importing this registers them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from shail_protocol.episodes import Flags, Floats

HORIZON = 40


class Plant(NamedTuple):
    """speed ← `inertia`·speed + `power`·push + `lean`·place, and place ← place + speed."""

    inertia: float
    power: float
    lean: float
    gain: float
    damping: float
    """With `gain`, what the good teacher makes of the error and of the speed."""


PLANTS = {
    "Boat": Plant(0.0, 0.2, 0.0, 4, 0),
    "Cart": Plant(1.0, 0.05, 0.0, 5, 15),
    "Oven": Plant(0.5, 0.12, -0.03, 5, 5),
    "Rod": Plant(0.98, 0.08, 0.02, 4, 10),
}
KINDS = "Real", "Choice", "BlindReal", "BlindChoice"
"""A push is a number from −1 to 1, or one of −1, 0 and 1. A blind plant hides its speed."""


class Hold(gymnasium.Env[Any, Any]):
    """The features are place, target and speed. A step costs the distance to the target."""

    def __init__(self, plant: str, kind: str) -> None:
        self.plant, self._seen = PLANTS[plant], 2 if "Blind" in kind else 3
        self.is_real = "Real" in kind
        self.observation_space = Box(-np.inf, np.inf, (self._seen,), np.float64)
        self.action_space = Box(-1, 1, (1,)) if self.is_real else Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state = np.append(self.np_random.uniform(-1, 1, 2), 0)
        return self.state[: self._seen], {}

    def step(self, action: Any) -> Any:
        (place, target, speed), plant = self.state.tolist(), self.plant
        push = float(action[0]) if self.is_real else int(action) - 1
        speed = plant.inertia * speed + plant.power * push + plant.lean * place
        speed += self.np_random.normal(0, 0.1 * plant.power)
        if abs(place := place + speed) > 2:
            place, speed = np.sign(place) * 2, 0
        self.state = np.array([place, target, speed])
        return self.state[: self._seen], -abs(place - target), False, False, {}


type Teacher = Callable[[Plant, Floats], float]
"""Gives a push, from the whole state."""


def good(plant: Plant, state: Floats) -> float:
    place, target, speed = state
    return float(plant.gain * (target - place) - plant.damping * speed)


def timid(plant: Plant, state: Floats) -> float:
    return good(plant._replace(gain=plant.gain / 20, damping=plant.damping / 4), state)


def biased(plant: Plant, state: Floats) -> float:
    return good(plant, state + np.array([0, 0.35, 0]))


def contrary(plant: Plant, state: Floats) -> float:
    return good(plant, state * [1, -1, 1])


def action_of(push: float, is_real: bool) -> Any:
    push = float(np.clip(push, -1, 1))
    return np.array([push]) if is_real else round(push) + 1


def _expert(plant: Plant, is_real: bool) -> Callable[[Floats, Flags], Any]:
    def act(features: Floats, legal: Flags) -> Any:
        return np.array([action_of(good(plant, state), is_real) for state in features])

    return act


for _name, _plant in PLANTS.items():
    for _kind in KINDS:
        _arguments = {"plant": _name, "kind": _kind}
        gymnasium.register(
            f"{_name}{_kind}-v0", f"{__name__}:Hold", max_episode_steps=HORIZON, kwargs=_arguments
        )
        # As `--expert verdicts.plants:BoatReal`.
        globals()[_name + _kind] = _act = _expert(_plant, _kind == "Real")
        _act.__qualname__ = _name + _kind

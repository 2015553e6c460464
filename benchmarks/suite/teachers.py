"""The suite's simulated teachers. Each maps one flattened observation to an action."""

from collections import deque
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from shail_protocol.episodes import Floats


def cartpole(state: Floats) -> int:
    x, speed, tilt, spin = state[:4]
    return int(0.1 * x + 0.3 * speed + 3 * tilt + spin > 0)


def acrobot(state: Floats) -> int:
    """Pushes the second joint the way that it turns."""
    return 2 * int(state[5] > 0)


def mountain_car(state: Floats) -> int:
    return 2 * int(state[1] >= 0)


def climber(state: Floats) -> Floats:
    """Pushes the way that the car rolls, at half its power."""
    return np.array([0.5 if state[1] >= 0 else -0.5], np.float32)


def pendulum(state: Floats) -> Floats:
    """Swings up to the energy of standing, and balances from there."""
    height, side, spin = state[:3]
    if height > 0.85:
        torque = -10 * np.arctan2(side, height) - 2 * spin
    elif abs(spin) <= 0.05:
        torque = 2
    else:
        torque = spin * (15 * (1 - height) - spin**2 / 2)
    return np.array([np.clip(torque, -2, 2)])


def reacher(state: Floats) -> Floats:
    """A damped spring on each joint, towards the angles at which the arm meets the target."""
    upper, lower = 0.1, 0.11
    angles, target, spins = np.arctan2(state[2:4], state[:2]), complex(*state[4:6]), state[6:8]
    cosine = (abs(target) ** 2 - upper**2 - lower**2) / (2 * upper * lower)
    elbow = np.copysign(min(np.arccos(np.clip(cosine, -1, 1)), 2.9), angles[1])
    arm = (upper + lower * np.exp(1j * elbow)) * np.exp(1j * angles[0])
    errors = np.array([np.angle(target / arm), elbow - angles[1]])
    return np.asarray(np.clip(0.25 * errors - 0.035 * spins, -1, 1))


def lander(state: Floats) -> Any:
    return _lander_heuristic("LunarLander-v3", state)


def continuous_lander(state: Floats) -> Any:
    return _lander_heuristic("LunarLanderContinuous-v3", state)


def highway(state: Floats) -> int:
    """Faster while the lane is clear. Behind a car, it takes a roomier lane, or else slows."""
    left, idle, right, faster, slower = range(5)
    me, *others = state.reshape(5, 5)
    cars = [(200 * x, 3 * y) for present, x, y, *_ in others if present]

    def room(offset: int, rear: float) -> float:
        return float(min([x for x, y in cars if abs(y - offset) < 0.6 and x > -rear], default=200))

    own = room(0, 0)
    if own > 40:
        return faster if own > 55 else idle
    lanes = {left: -1, right: 1}
    rooms = [(room(k, 10), move) for move, k in lanes.items() if 0 <= round(3 * me[2]) + k <= 2]
    best, move = max(rooms)
    return move if own > 15 and best > max(own + 10, 30) else slower


def shortest_path(env: Any) -> int:
    """On MiniGrid, by breadth-first search over places and headings. It sees the whole grid."""
    world, moves = env.unwrapped, [(1, 0), (0, 1), (-1, 0), (0, -1)]
    start = (*map(int, world.agent_pos), int(world.agent_dir))
    first_action, queue = {start: -1}, deque([start])
    while True:
        x, y, heading = pose = queue.popleft()
        ahead = x + moves[heading][0], y + moves[heading][1], heading
        kind = getattr(world.grid.get(*ahead[:2]), "type", "floor")
        if kind == "goal":
            return 2 if pose == start else first_action[pose]
        options = [(x, y, (heading - 1) % 4), (x, y, (heading + 1) % 4), ahead]
        for action, reached in enumerate(options[: 2 + (kind == "floor")]):
            if reached not in first_action:
                first_action[reached] = action if pose == start else first_action[pose]
                queue.append(reached)


def tank(state: Floats) -> Floats:
    """Opens the valve in proportion to how far the level is above its mark."""
    level, inflow = state
    return np.array([np.clip(inflow / np.sqrt(max(level, 0.05)) + 4 * (level - 0.5), 0, 1)])


def _lander_heuristic(name: str, state: Floats) -> Any:
    from gymnasium.envs.box2d import lunar_lander

    heuristic: Any = lunar_lander.heuristic
    return heuristic(_made(name), state)


@cache
def _made(name: str) -> Any:
    return gymnasium.make(name)

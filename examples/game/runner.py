"""An endless runner with six buttons, some of which do nothing at times."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

IDLE, LEFT, RIGHT, JUMP, SLIDE, SHOOT = range(6)
HURDLE, BEAM, WALL, DRONE = range(4)
SIGHT, MOVE_STEPS, RELOAD_STEPS = 6, 6, 6

type State = NDArray[np.float32]


class Runner(gymnasium.Env[State, int]):
    """Jump hurdles, slide under beams, shoot drones, and pass walls in the other lane.

    Observation: for each kind of obstacle, its nearness in our lane (0 if there is none); then
    whether we are in the air, sliding, or in the right lane.
    Reward: +1 for each obstacle passed, −5 for each hit, −0.1 for each button pressed.
    """

    observation_space = spaces.Box(0, 1, (7,))
    action_space = spaces.Discrete(6)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[State, dict[str, Any]]:
        super().reset(seed=seed)
        self.lane = self.airborne = self.sliding = self.reloading = 0
        self._new_obstacle()
        return self._observe(crash=False)

    def step(self, action: int) -> tuple[State, float, bool, bool, dict[str, Any]]:
        if not self._legal()[action]:
            raise ValueError(f"Button {action} is not available now.")
        self.lane += int(action == RIGHT) - int(action == LEFT)
        self.airborne = MOVE_STEPS if action == JUMP else max(self.airborne - 1, 0)
        self.sliding = MOVE_STEPS if action == SLIDE else max(self.sliding - 1, 0)
        self.reloading = RELOAD_STEPS if action == SHOOT else max(self.reloading - 1, 0)
        self.shot |= action == SHOOT and self.kind == DRONE and self.distance <= SIGHT

        self.distance -= 1
        crash, reward = False, -0.1 * (action != IDLE)
        if self.distance == 0:
            crash = self._threatened()
            reward += -5 if crash else 1
            self._new_obstacle()
        state, info = self._observe(crash)
        return state, reward, False, False, info

    def _new_obstacle(self) -> None:
        self.kind, self.distance = self.np_random.integers((0, 6), (4, 10)).tolist()
        self.its_lane, self.shot = self.lane, False

    def _threatened(self) -> bool:
        return not (self.airborne, self.sliding, self.lane != self.its_lane, self.shot)[self.kind]

    def _legal(self) -> list[bool]:
        left, right = self.lane == 1, self.lane == 0
        return [True, left, right, not self.airborne, not self.sliding, not self.reloading]

    def _observe(self, crash: bool) -> tuple[State, dict[str, Any]]:
        state = np.zeros(7, np.float32)
        if self.distance <= SIGHT and self._threatened():
            state[self.kind] = 1 - (self.distance - 1) / (2 * SIGHT)
        state[4:] = self.airborne > 0, self.sliding > 0, self.lane
        return state, {"crash": crash, "action_mask": np.array(self._legal(), np.int8)}


gymnasium.register("Runner-v0", Runner, max_episode_steps=150)  # type: ignore[arg-type]

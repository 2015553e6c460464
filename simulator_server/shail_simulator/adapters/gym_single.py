"""One Gymnasium environment, as a `Single`."""

from copy import deepcopy
from typing import Any

import numpy as np

from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED
from shail_protocol.masks import MaskFinder
from shail_simulator.adapters import gym_info, gym_spaces
from shail_simulator.adapters.gym_candidates import GymCandidates, has_candidates
from shail_simulator.adapters.gym_recipe import Recipe, Watched
from shail_simulator.adapters.gym_wrappers import Env
from shail_simulator.adapters.naming import Namer
from shail_simulator.adapters.seeding import short_seed
from shail_simulator.adapters.trial import State

WIDEST_FRAME = 320


class GymSingle:
    def __init__(self, recipe: Recipe, env: Env | None = None) -> None:
        self._recipe, self.env = recipe, recipe.make() if env is None else env
        self.actions = gym_spaces.actions_of(self.env.action_space, Namer())
        self._decode = gym_spaces.decoder(self.env.action_space, self.actions)
        both = self.env.observation_space, self.env.action_space
        self.candidates = GymCandidates(*both) if has_candidates(*both) else None
        self.state_space = self.candidates.state_space if self.candidates else both[0]
        self._flatten = gym_spaces.flattener(self.state_space)
        self._masks = MaskFinder(self.env, self.actions)
        self.gave_mask = False

    def reset(self, seed: int) -> None:
        self.reset_options = Watched(deepcopy(self._recipe.reset_options))
        result = self.env.reset(seed=short_seed(seed), options=self.reset_options or None)
        self._observation, self._info = result
        self._reward: Any = 0.0
        self._ending, self._has_stepped = RUNNING, False

    def step(self, action: Any) -> int:
        result = self.env.step(self._decode(action))
        self._observation, self._reward, terminated, truncated, self._info = result
        self._ending = TERMINATED if terminated else TRUNCATED if truncated else RUNNING
        self._has_stepped = True
        return self._ending

    def read(self, column: str) -> Any:
        match column:
            case "features":
                return self._flatten(self._observation) if self._flatten else self._observation
            case "reward":
                return self._reward
            case "terminated":
                return self._ending == TERMINATED
            case "legal":
                mask = self._masks.find(self._observation, self._info, self._ending != RUNNING)
                self.gave_mask |= mask is not None
                mask = np.ones(self.actions.logits, bool) if mask is None else mask
                return self.candidates.trimmed(mask) if self.candidates else mask
            case "candidates" if self.candidates:
                return self.candidates.read(self._observation, self.read("legal"))
            case "frame":
                frame = np.asarray(self.env.render())
                stride = -(-max(frame.shape[:2]) // WIDEST_FRAME)
                return frame[::stride, ::stride, :3]
        return gym_info.look_up(self._info, self._recipe.info_paths[column])

    def look(self) -> State:
        """For a trial. The numbers in a step's `info` go by their paths."""
        names = ["features", "reward", "legal"] + ["candidates"] * bool(self.candidates)
        shown = {name: np.array(self.read(name), float) for name in names}
        numbers = gym_info.numbers_in(self._info) if self._has_stepped else ()
        return dict([*shown.items(), *numbers])

    def close(self) -> None:
        self.env.close()

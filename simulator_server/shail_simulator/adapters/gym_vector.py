"""A Gymnasium environment's own vector form, where a seed still fixes each episode."""

from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from msgspec import structs

from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED, Actions, Episodes, Report
from shail_protocol.errors import UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters import gym_info
from shail_simulator.adapters.gym_recipe import Recipe
from shail_simulator.adapters.seeding import short_seed
from shail_simulator.adapters.single import SingleWorld, checked_column
from shail_simulator.adapters.trial import Trial
from shail_simulator.world import World

MAX_BATCH = 256


@dataclass
class VectorWorld:
    singles: SingleWorld
    recipe: Recipe

    @property
    def environment(self) -> Environment:
        return self.singles.environment

    @property
    def seconds_a_step(self) -> float:
        return self.singles.seconds_a_step

    def batch(self) -> VectorBatch:
        return VectorBatch(self.environment, self.recipe)

    def row_bytes(self, columns: tuple[str, ...]) -> int:
        return self.singles.row_bytes(columns)


class VectorBatch:
    """The vector form restarts an episode that ends. What it does after that is left out."""

    def __init__(self, environment: Environment, recipe: Recipe) -> None:
        self._environment, self._recipe = environment, recipe
        self._vector: Any = None

    def reset(self, episodes: Episodes) -> Report:
        recipe, count = self._recipe, len(episodes)
        self._episodes, self._time, self._running = episodes, 0, np.arange(count)
        with blamed_on(self._environment.name):
            self._vector = gymnasium.make_vec(
                recipe.spec, count, "vector_entry_point", **deepcopy(recipe.keywords)
            )
            if self._vector.metadata.get("autoreset_mode") != AutoresetMode.NEXT_STEP:
                raise UserCodeError("Only a reset on the next step leaves the last state whole.")
            options = deepcopy(recipe.reset_options) or None
            observations, _ = self._vector.reset(
                seed=[*map(short_seed, episodes.seeds.tolist())], options=options
            )
            return self._report({"features": observations}, {}, np.zeros(count, np.uint8))

    def step(self, actions: Actions) -> Report:
        self._time += 1
        everyone = np.repeat(actions[:1], len(self._episodes), axis=0)
        everyone[self._running] = actions
        with blamed_on(self._environment.name):
            result = self._vector.step(self._environment.action_space.native(everyone))
            observations, rewards, terminated, truncated, info = result
            over = truncated | (self._time == self._episodes.horizon)
            endings = np.where(terminated, TERMINATED, np.where(over, TRUNCATED, RUNNING))
            found = {"features": observations, "reward": rewards, "terminated": terminated}
            return self._report(found, info, endings.astype(np.uint8))

    def close(self) -> None:
        if self._vector:
            self._vector.close()

    def _report(self, found: dict[str, Any], info: Any, endings: np.ndarray) -> Report:
        columns, running = {}, self._running
        for name in self._episodes.columns:
            path = self._recipe.info_paths.get(name, (name,))
            values = found[name] if name in found else gym_info.look_up(info, path)
            rows = np.asarray(values)[running] if np.ndim(values) else np.zeros(len(running))
            columns[name] = checked_column(self._environment, name, rows, self._time)
        self._running = running[endings[running] == RUNNING]
        return Report(columns, endings[running])


def vector_world(singles: SingleWorld, recipe: Recipe, trial: Trial) -> World | None:
    """The vector form, if there is one and it repeats the single form's trial exactly."""
    environment = singles.environment
    # With no time limit given, a vector form may have one of its own.
    unfit = environment.legal or environment.extras or environment.open_ended
    if unfit or not recipe.spec.vector_entry_point:
        return None
    environment = structs.replace(environment, max_batch=recipe.max_batch or MAX_BATCH)
    world = VectorWorld(replace(singles, environment=environment), recipe)
    try:
        return world if _repeats(world, trial) else None
    except Exception:  # Most refuse a seed for each episode, each with an error of its own.
        return None


def _repeats(world: VectorWorld, trial: Trial) -> bool:
    environment, running, step = world.environment, trial.episodes, 0
    keys = {"features": "features", "reward": "reward", **world.recipe.info_paths}
    seeds = np.array([played.seed for played in running], np.uint64)
    with closing(world.batch()) as batch:
        report = batch.reset(Episodes("", seeds, tuple(keys), horizon=environment.horizon))
        while True:
            states = [played.states[step] for played in running]
            if report.endings.tolist() != [state["ending"] for state in states]:
                return False
            for name in keys if step else ["features"]:
                expected = np.ravel([state.get(keys[name], 0) for state in states])
                if not np.array_equal(report.columns[name].ravel(), expected):
                    return False
            if not (running := [played for played in running if step < len(played.actions)]):
                return True
            report = batch.step(np.array([played.actions[step] for played in running]))
            step += 1

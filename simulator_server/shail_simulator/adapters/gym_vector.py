"""A Gymnasium environment's own vector form, where a seed still fixes each episode."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED, Actions, Episodes, Report
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters import gym_info
from shail_simulator.adapters.action_parts import random_action
from shail_simulator.adapters.gym_recipe import Recipe
from shail_simulator.adapters.single import SingleWorld, checked_column, short_seed
from shail_simulator.world import World


@dataclass
class VectorWorld:
    singles: SingleWorld
    recipe: Recipe

    @property
    def environment(self) -> Environment:
        return self.singles.environment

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
                recipe.spec, count, "vector_entry_point", **recipe.keywords
            )
            options = dict(recipe.reset_options) or None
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


def vector_world(singles: SingleWorld, recipe: Recipe) -> World | None:
    """The vector form, if there is one and it plays some trial episodes as the single form does."""
    environment = singles.environment
    if not recipe.spec.vector_entry_point or environment.legal or environment.extras:
        return None
    world = VectorWorld(singles, recipe)
    try:
        np.testing.assert_allclose(_trial(world), _trial(singles), rtol=1e-6, atol=1e-9)
    except Exception:  # Most refuse a seed for each episode, each with an error of its own.
        return None
    return world


def _trial(world: World) -> np.ndarray:
    """Every number reported in a few random episodes."""
    environment, rng = world.environment, np.random.default_rng(0)
    space = environment.action_space
    names = "features", *environment.signal_names
    seeds = rng.integers(2**64, size=3, dtype=np.uint64)
    with closing(world.batch()) as batch:
        reports = [batch.reset(Episodes("", seeds, names, horizon=min(environment.horizon, 200)))]
        while running := np.count_nonzero(reports[-1].endings == RUNNING):
            actions = [random_action(space, np.ones(space.logits), rng) for _ in range(running)]
            reports.append(batch.step(np.array(actions)))
    return np.concatenate([np.ravel(a) for r in reports for a in (r.endings, *r.columns.values())])

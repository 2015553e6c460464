"""`gym:ID`: any Gymnasium environment."""

import time
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from msgspec import structs

from shail_protocol.environment import Environment, Option, Shaping, Signal
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED
from shail_protocol.errors import ShailError
from shail_protocol.plugins import blamed_on, load_module
from shail_simulator.adapters import gym_info, gym_spaces
from shail_simulator.adapters.action_parts import action_fields, random_action
from shail_simulator.adapters.gym_recipe import Recipe, Watched
from shail_simulator.adapters.gym_vector import vector_world
from shail_simulator.adapters.naming import TERMINATED_SIGNAL, Namer
from shail_simulator.adapters.single import SingleWorld, short_seed
from shail_simulator.adapters.single_rollout import RollingWorld, can_roll_out
from shail_simulator.world import Builder, World

UNLIMITED_HORIZON = 1000
"""For an environment with no time limit. The option max_episode_steps changes it."""
MAX_BATCH = 256
WIDEST_FRAME = 320


def gym_builder(name: str, operator_options: Mapping[str, str]) -> Builder:
    """`name` is gym:ID or gym:module:ID, as the operator typed it."""
    module, _, identifier = name.removeprefix("gym:").rpartition(":")
    if module:
        load_module(module)
    try:
        spec = gymnasium.spec(identifier)
    except gymnasium.error.Error as error:
        raise ShailError(
            f"Gymnasium has no {identifier!r}. {error} Give the ID with its version, "
            "and name a module that registers it as gym:my_module:MyEnv-v0."
        ) from None

    def build(client_options: Mapping[str, str]) -> World:
        with blamed_on(name), warnings.catch_warnings(action="ignore"):
            return _world(name, Recipe.of(spec, operator_options, client_options), operator_options)

    return build


class GymSingle:
    """One Gymnasium environment, as a `Single`."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.env = recipe, recipe.make()
        self.actions = gym_spaces.actions_of(self.env.action_space, Namer())
        self._decode = gym_spaces.decoder(self.env.action_space, self.actions)
        self._flatten = gym_spaces.flattener(self.env.observation_space)

    def reset(self, seed: int) -> None:
        options = dict(self._recipe.reset_options) or None
        self._observation, self.info = self.env.reset(seed=short_seed(seed), options=options)

    def step(self, action: Any) -> int:
        result = self.env.step(self._decode(action))
        self._observation, self._reward, self._terminated, truncated, self.info = result
        return TERMINATED if self._terminated else TRUNCATED if truncated else RUNNING

    def read(self, column: str) -> Any:
        match column:
            case "features":
                return self._flatten(self._observation) if self._flatten else self._observation
            case "reward":
                return self._reward
            case "terminated":
                return self._terminated
            case "legal":
                return np.not_equal(self.info.get("action_mask", self._all_legal()), 0)
            case "frame":
                frame = np.asarray(self.env.render())
                stride = -(-max(frame.shape[:2]) // WIDEST_FRAME)
                return frame[::stride, ::stride, :3]
        return gym_info.look_up(self.info, self._recipe.info_paths[column])

    def close(self) -> None:
        self.env.close()

    def _all_legal(self) -> Any:
        return np.ones(self.actions.logits)


def _world(name: str, recipe: Recipe, operator_options: Mapping[str, str]) -> World:
    """Try the environment out, describe it, and choose the fastest way to host it."""
    single = GymSingle(recipe)
    env, namer = single.env, Namer("reward", "frame")
    features = gym_spaces.features_of(env.observation_space, namer)
    actions = gym_spaces.actions_of(env.action_space, namer)
    watched = Watched(recipe.reset_options)
    legal = "action_mask" in env.reset(seed=0, options=watched or None)[1]
    if watched.unread:
        raise ShailError(
            f"{name} has no option {min(watched.unread)!r}: its constructor takes none, and its "
            "reset reads none. Check the spelling."
        )
    horizon = recipe.keywords.get("max_episode_steps") or recipe.spec.max_episode_steps
    horizon = int(horizon or UNLIMITED_HORIZON)
    paths, seconds_a_step = _try_out(single, horizon)
    recipe.info_paths = {namer.name("_".join(map(str, path)), "info_"): path for path in paths}
    extra_bytes = {"frame": single.read("frame").size} if env.render_mode == "rgb_array" else {}

    options = dict(operator_options)
    if "rgb_array" in env.metadata.get("render_modes", ()):
        options.setdefault("render_mode", "")
    environment = Environment(
        name=name,
        about=f"Gymnasium's {recipe.spec.id}, with observations {str(env.observation_space)[:200]}",
        features=features,
        signals=(
            Signal("reward", "the environment's own reward"),
            TERMINATED_SIGNAL,
            *(Signal(signal, "from info") for signal in recipe.info_paths),
        ),
        extras=tuple(extra_bytes),
        **action_fields(actions),
        horizon=horizon,
        # A batch saves round trips, which are nothing beside a slow step.
        max_batch=MAX_BATCH if seconds_a_step < 0.003 else 1,
        options=tuple(Option(key, "", value) for key, value in options.items()),
        shapings=(Shaping("reward", "reward"),),
        score="reward",
        legal=legal,
        left_out=gym_spaces.left_out(env.observation_space),
    )
    world = SingleWorld(environment, partial(GymSingle, recipe), extra_bytes, [single])
    if vector := vector_world(world, recipe):
        return vector
    if not can_roll_out(world, seconds_a_step):
        return world
    environment = structs.replace(environment, rollout=True, rollout_policies=("network",))
    return RollingWorld(environment, world.make, idle=[single])


def _try_out(single: GymSingle, horizon: int) -> tuple[list[gym_spaces.Path], float]:
    """Play at random, to find the numbers in `info` and the usual seconds that a step takes."""
    rng, durations = np.random.default_rng(0), list[float]()
    finite: dict[gym_spaces.Path, bool] = {}
    for seed in range(5):
        single.reset(seed)
        for _ in range(min(horizon, 1000)):
            legal = single.read("legal")
            if not single.actions.has_choice(legal) or sum(durations) > 1:
                break
            action = random_action(single.actions, legal, rng)
            started = time.perf_counter()
            ending = single.step(action)
            durations.append(time.perf_counter() - started)
            for path, value in gym_info.numbers_in(single.info):
                finite[path] = finite.get(path, True) and bool(np.isfinite(value))
            if ending:
                break
    return [path for path in finite if finite[path]], float(np.median(durations or [0]))

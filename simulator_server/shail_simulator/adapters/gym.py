"""`gym:ID`: any Gymnasium environment, as `gymnasium.make` gives it."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from msgspec import structs

from shail_protocol.actions import CANDIDATE_PLACES
from shail_protocol.environment import Environment, Option, Shaping, Signal
from shail_protocol.errors import ShailError
from shail_protocol.plugins import blamed_on, load_module
from shail_simulator.adapters import gym_spaces, gym_wrappers
from shail_simulator.adapters.action_parts import action_fields
from shail_simulator.adapters.gym_recipe import Recipe
from shail_simulator.adapters.gym_single import GymSingle
from shail_simulator.adapters.gym_vector import vector_world
from shail_simulator.adapters.naming import TERMINATED_SIGNAL, Namer
from shail_simulator.adapters.options import builder, hidden_options
from shail_simulator.adapters.single import SAFETY_LIMIT, Single, SingleWorld, horizon_fields
from shail_simulator.adapters.single_rollout import rolling_world
from shail_simulator.adapters.trial import Trial
from shail_simulator.adapters.turns import TURN
from shail_simulator.world import Builder, World

MAX_BATCH = 32
"""Enough to make a round trip cheap. Each episode of a batch takes an environment of its own."""
FRAMES = {"render_mode": "rgb_array"}
"""The one option that any client may set."""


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
    return spec_builder(name, spec, operator_options)


def spec_builder(name: str, spec: EnvSpec, operator_options: Mapping[str, str]) -> Builder:
    def build(options: Mapping[str, str]) -> World:
        with TURN.taken(), blamed_on(name), warnings.catch_warnings(action="ignore"):
            return _world(name, Recipe.of(spec, options), hidden_options(operator_options))

    return builder(build, operator_options, FRAMES)


def _world(name: str, recipe: Recipe, options: tuple[Option, ...]) -> World:
    """Try the environment out, describe it, and choose the fastest way that changes nothing."""
    single = GymSingle(recipe)
    gym_wrappers.refuse_running_statistics(name, single.env)
    environment, trial = _describe(name, recipe, single, options)
    extra_bytes = {extra: single.read(extra).size for extra in environment.extras}

    make, is_bare = partial(GymSingle, recipe), gym_wrappers.is_bare(single.env)
    may_interleave = recipe.max_batch != 1 and trial.may_interleave(single, make)
    if may_interleave:
        environment = structs.replace(environment, max_batch=recipe.max_batch or MAX_BATCH)
    elif recipe.max_batch != 1 and not is_bare:
        _refuse_wrapper_with_memory(name, recipe, single, trial)
    # No other environment of the trial is closed: that could close a plant that they share.
    idle: list[Single] = [single, *trial.others] if may_interleave else [single]
    world = SingleWorld(
        environment, make, extra_bytes, idle, not may_interleave, trial.slowest_call
    )
    vector = (
        may_interleave and is_bare and not single.candidates and vector_world(world, recipe, trial)
    )
    return vector or rolling_world(world, trial.seconds_a_step) or world


def _describe(
    name: str, recipe: Recipe, single: GymSingle, options: tuple[Option, ...]
) -> tuple[Environment, Trial]:
    env, candidates = single.env, single.candidates
    namer = Namer("reward", "frame", *(["candidates"] if candidates else []))
    is_stateless = candidates and not candidates.state_space.spaces
    features = () if is_stateless else gym_spaces.features_of(single.state_space, namer)
    actions = CANDIDATE_PLACES if candidates else gym_spaces.actions_of(env.action_space, namer)
    attributes = candidates.attributes(namer) if candidates else ()
    horizon = horizon_fields(gym_wrappers.time_limit(env))
    trial = Trial(single, actions, horizon["horizon"], GymSingle.look)
    if unread := single.reset_options.unread:
        raise ShailError(
            f"{name} has no option {min(unread)!r}: its reset does not read it, and it was not "
            "given to its constructor. Check the spelling."
        )
    paths = dict.fromkeys([*_info_paths(trial), *recipe.info_keys])
    recipe.info_paths = {namer.name("_".join(map(str, path)), "info_"): path for path in paths}
    can_draw = "rgb_array" in env.metadata.get("render_modes", ())
    if can_draw and all(option.name != "render_mode" for option in options):
        options = *options, Option("render_mode", "rgb_array adds the column frame")
    environment = Environment(
        name=name,
        about=f"Gymnasium's {recipe.spec.id}",
        features=features,
        signals=(
            Signal("reward", "the environment's own reward"),
            TERMINATED_SIGNAL,
            *(Signal(signal, "from info") for signal in recipe.info_paths),
        ),
        extras=("frame",) if env.render_mode == "rgb_array" else (),
        **action_fields(actions),
        **horizon,
        max_batch=1,
        options=options,
        shapings=(Shaping("reward", "reward"),),
        score="reward",
        legal=single.gave_mask or bool(candidates),
        candidates=attributes,
        left_out=gym_spaces.left_out(env.observation_space),
    )
    return environment, trial


def _info_paths(trial: Trial) -> list[gym_spaces.Path]:
    """Of the numbers that a step put in `info`, and that were always finite."""
    finite: dict[gym_spaces.Path, bool] = {}
    for state in (state for played in trial.episodes for state in played.states):
        for path, value in state.items():
            if isinstance(path, tuple):
                finite[path] = finite.get(path, True) and bool(np.isfinite(value))
    return [path for path in finite if finite[path]]


def _refuse_wrapper_with_memory(name: str, recipe: Recipe, used: GymSingle, trial: Trial) -> None:
    """One that changes from episode to episode, around an environment that does not.

    Chance that ignores the seed is no memory. With that, a new environment differs too.
    """
    culprit = None
    with suppress(Exception):  # There may be room for only one, or spaces that we cannot read.
        if not trial.is_repeated_by(used) and trial.is_repeated_by(new := GymSingle(recipe)):
            pairs = pairwise(gym_wrappers.layers(new.env))
            culprit = next(outer for outer, inner in pairs if _is_repeatable(recipe, inner))
    if culprit is not None:
        raise ShailError(
            f"{name} is wrapped in {type(culprit).__name__}, which carries state from one episode "
            "to the next, so no two measurements would agree. Remove it, or clear its state in "
            "reset. shail scales features and rewards itself."
        )


def _is_repeatable(recipe: Recipe, env: gym_wrappers.Env) -> bool:
    single = GymSingle(recipe, env)
    return Trial(single, single.actions, SAFETY_LIMIT, GymSingle.look).is_repeated_by(single)

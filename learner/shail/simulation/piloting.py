"""Policies of any kind act inside the learner's private server, with no round trip for a step.

They travel as data. There the same `Policies` chooses the actions as would here, through `Play`.
"""

from functools import partial
from itertools import count
from typing import Any

import numpy as np
from msgspec import MsgspecError, msgpack

from shail.policies.policy import Policy
from shail.simulation.actors import Moment, Policies
from shail_protocol.episodes import Floats, LinearPolicies, SavedPolicies, Seeds
from shail_protocol.errors import NoRolloutError, ShailError
from shail_protocol.pilots import Pilot, Pilots, noises


def saved_form(actor: Policies) -> SavedPolicies:
    policy = msgpack.encode(actor.policy, enc_hook=_from_numpy)
    if actor.weights is None or actor.players is None:
        return SavedPolicies(policy)
    return SavedPolicies(policy, LinearPolicies(actor.weights, actor.players))


def read_pilots(saved: SavedPolicies) -> Pilots:
    """The private server calls this."""
    try:
        actor = Policies(msgpack.decode(saved.policy, type=Policy, dec_hook=_to_numpy))
    except (MsgspecError, ValueError, TypeError, IndexError) as error:
        raise NoRolloutError(f"The saved policy is unreadable: {error}. Use Play.") from None
    if saved.variants:
        actor.weights, actor.players = saved.variants.weights, saved.variants.players
    return partial(_pilot, actor)


def _pilot(everyone: Policies, place: int, seed: Seeds) -> Pilot:
    actor, policy, running = everyone[place : place + 1], everyone.policy, np.zeros(1, np.int64)
    steps = zip(count(), noises(policy.output_space, seed, policy.sample))
    actions = np.full((1, *policy.action_space.shape), -1)

    def pilot(features: Floats, legal: Any, candidates: Any) -> Any:
        nonlocal actions
        columns = {"features": features.astype(np.float64)[None]}
        if legal is not None:
            columns["legal"] = legal[None]
        if candidates is not None:
            columns["candidates"] = candidates[None]
        time, noise = next(steps)
        noise = None if noise is None else noise[None]
        try:
            actions = actor.act(Moment(columns, running, seed, actions, time, noise))
        except ShailError as error:  # The learner meets it again, and can tell whose fault it is.
            raise NoRolloutError(f"{error} Use Play.") from None
        return actions[0]

    return pilot


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.shape, value.astype(np.float64).tobytes()


def _to_numpy(kind: type, value: Any) -> Floats:
    shape, data = value
    return np.frombuffer(data).reshape(shape).copy()

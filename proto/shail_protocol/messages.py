"""Our records to and from the messages on the wire. Whatever is read is checked."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict
from numpy.typing import NDArray

from shail_protocol import simulator_pb2 as pb
from shail_protocol.actions import MOST_CANDIDATES, ActionSpace
from shail_protocol.arrays import pack, unpack, unpack_integers
from shail_protocol.environment import Environment
from shail_protocol.episodes import (
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Columns,
    Episodes,
    Floats,
    LinearPolicies,
    Report,
    Rollouts,
    SavedPolicies,
    SentPolicies,
)
from shail_protocol.errors import LimitError, NoRolloutError, ShailError, UnknownNameError

LARGEST_WEIGHT = 1e150
"""Beyond this a logit could overflow."""
MOST_LAYERS = 16
SAVED_BATCH = 256
"""The `max_batch` of a `Rollout` of saved policies, whose episodes never run side by side."""


def write_environment(environment: Environment) -> pb.Environment:
    return ParseDict(msgspec.to_builtins(environment), pb.Environment())


def read_environment(message: pb.Environment) -> Environment:
    fields = MessageToDict(message, preserving_proto_field_name=True)
    try:
        return msgspec.convert(fields, Environment, strict=False)  # An infinity comes as text.
    except msgspec.ValidationError as error:
        raise ShailError(f"The description of {message.name!r} is malformed: {error}.") from None


def write_episodes(episodes: Episodes) -> pb.Episodes:
    return pb.Episodes(
        environment=episodes.environment,
        seeds=pack(episodes.seeds),
        split=pb.TEST if episodes.test else pb.TRAIN,
        options=episodes.options,
        horizon=episodes.horizon,
        columns=episodes.columns,
        expert=episodes.expert,
    )


def read_episodes(message: pb.Episodes, environment: Environment, max_batch: int = 0) -> Episodes:
    """The episodes asked for, with their horizon filled in. A `max_batch` replaces the usual."""
    max_batch = max_batch or environment.max_batch
    seeds = unpack(message.seeds, "seeds", (None,))
    if seeds.dtype != np.uint64:
        raise ShailError(f"seeds holds {seeds.dtype}. Send UINT64.")
    if len(seeds) > max_batch:
        raise LimitError(
            f"{len(seeds)} episodes are over the limit of {max_batch} "
            "(max_batch). Ask for them in several calls."
        )
    if message.split not in (pb.TRAIN, pb.TEST):
        raise ShailError(f"split is {message.split}. Send TRAIN or TEST.")
    if message.expert:
        environment.expert(message.expert)
    elif "advice" in message.columns:
        raise ShailError("The advice column needs an expert. Name one.")
    columns = tuple(dict.fromkeys(message.columns))
    valid = [*environment.observed, "advice", *environment.signal_names, *environment.extras]
    for name in columns:
        if name not in valid:
            raise UnknownNameError.among("column", name, valid)
    horizon = message.horizon or environment.horizon
    return Episodes(
        message.environment,
        seeds.copy(),
        columns,
        test=message.split == pb.TEST,
        horizon=horizon if environment.open_ended else min(horizon, environment.horizon),
        expert=message.expert,
        options=dict(message.options),
    )


def write_rollout_request(
    episodes: Episodes, policies: SentPolicies | None, totals: bool
) -> pb.RolloutRequest:
    if isinstance(policies, SavedPolicies):
        saved = pb.SavedPolicies(policy=policies.policy)
        if policies.variants:
            pack(policies.variants.weights, saved.weights)
            pack(policies.variants.players, saved.players)
        return pb.RolloutRequest(episodes=write_episodes(episodes), saved=saved, totals=totals)
    linear = write_policies(policies) if policies else None
    return pb.RolloutRequest(episodes=write_episodes(episodes), policies=linear, totals=totals)


def read_saved_policies(message: pb.SavedPolicies, episodes: int) -> SavedPolicies:
    if not message.HasField("weights"):
        return SavedPolicies(message.policy)
    weights = unpack(message.weights, "weights", (None, None, None)).astype(np.float64)
    players = unpack_integers(message.players, "players", episodes, range(len(weights)))
    return SavedPolicies(message.policy, LinearPolicies(weights, players))


def write_policies(policies: LinearPolicies) -> pb.LinearPolicies:
    players = policies.players.astype(np.uint8 if len(policies.weights) <= 256 else np.int32)
    return pb.LinearPolicies(
        weights=pack(policies.weights),
        players=pack(players),
        sample=policies.sample,
        spreads=pack(policies.spreads) if len(policies.spreads) else None,
        layers=[pb.Layer(weights=pack(w), biases=pack(b)) for w, b in policies.layers],
    )


def read_policies(
    message: pb.LinearPolicies, environment: Environment, episodes: int
) -> LinearPolicies:
    space = environment.action_space
    shape = None, space.width, len(environment.features) + 1
    weights = unpack(message.weights, "weights", shape).astype(np.float64)
    if np.abs(weights).max() > LARGEST_WEIGHT:
        raise ShailError(f"weights holds a number beyond {LARGEST_WEIGHT:g}. Scale them down.")
    players = unpack_integers(message.players, "players", episodes, range(len(weights)))
    spreads = np.zeros(len(space.numbers))
    if message.HasField("spreads"):
        spreads = unpack(message.spreads, "spreads", spreads.shape).astype(np.float64)
        for stray in spreads[(spreads < 0) | (spreads > LARGEST_WEIGHT)][:1]:
            raise ShailError(f"spreads holds {stray:g}. Send 0 to {LARGEST_WEIGHT:g}.")
    layers = _read_layers(message.layers, environment)
    return LinearPolicies(weights, players.astype(np.int64), message.sample, spreads, layers)


def _read_layers(
    sent: Sequence[pb.Layer], environment: Environment
) -> tuple[tuple[Floats, Floats], ...]:
    if sent and "network" not in environment.rollout_policies:
        raise NoRolloutError(f"{environment.name} has no Rollout for networks. Use Play.")
    if len(sent) > MOST_LAYERS:
        raise LimitError(f"The network has {len(sent)} layers. Send at most {MOST_LAYERS}.")
    layers, inputs, gain = [], len(environment.features), 1.0
    for at, layer in enumerate(sent):
        outputs = environment.action_space.width if at == len(sent) - 1 else None
        weights = unpack(layer.weights, f"layers[{at}].weights", (inputs, outputs))
        biases = unpack(layer.biases, f"layers[{at}].biases", weights.shape[1:])
        layers.append((weights.astype(np.float64), biases.astype(np.float64)))
        gain *= (inputs + 1) * max(1.0, *(float(np.abs(array).max()) for array in layers[-1]))
        inputs = len(biases)
    if gain > LARGEST_WEIGHT:
        raise ShailError(f"layers could multiply by over {LARGEST_WEIGHT:g}. Scale them down.")
    return tuple(layers)


def read_actions(message: pb.Array, name: str, rows: int, space: ActionSpace) -> NDArray[Any]:
    """The codes of so many actions."""
    if space.is_single_choice:
        return unpack_integers(message, name, rows, range(space.logits))
    codes = unpack(message, name, (rows, len(space.parts))).astype(np.float64)
    for row, at in np.argwhere(~space.allows(codes))[:1]:
        part, (low, high) = space.parts[at], space.allowed[:, at]
        kind = "a number" if part.kind == "REAL" else "a whole number"
        raise ShailError(
            f"{name} holds {codes[row, at]} for {part.name}. Send {kind} from {low:g} to {high:g}."
        )
    return codes


def write_report(report: Report) -> pb.PlayReply:
    reply = pb.PlayReply()
    pack(report.endings, reply.endings)
    for name, column in report.columns.items():
        pack(column, reply.columns[name])
    return reply


def read_report(
    message: pb.PlayReply, environment: Environment, names: tuple[str, ...], rows: int
) -> Report:
    endings = unpack_integers(message.endings, "endings", rows, range(RUNNING, TRUNCATED + 1))
    columns = _read_columns(message.columns, environment, names, rows)
    if "legal" in columns and not environment.action_space.has_choice(
        columns["legal"][endings == RUNNING]
    ):
        raise ShailError("A running episode has no legal action. Allow one, or end the episode.")
    return Report(columns, endings)


def write_rollouts(rollouts: Rollouts) -> pb.RolloutReply:
    reply = pb.RolloutReply()
    pack(rollouts.lengths, reply.lengths)
    pack(rollouts.endings, reply.endings)
    for name, column in rollouts.columns.items():
        pack(column, reply.columns[name])
    if rollouts.actions is not None:
        pack(rollouts.actions, reply.actions)
    return reply


def read_rollouts(
    message: pb.RolloutReply, environment: Environment, episodes: Episodes, totals: bool
) -> Rollouts:
    horizon = episodes.horizon or environment.horizon
    lengths = unpack_integers(message.lengths, "lengths", None, range(1, horizon + 1))
    lengths = lengths.astype(np.int64)
    count, steps = len(lengths), int(lengths.sum())
    endings = unpack_integers(message.endings, "endings", count, range(TERMINATED, TRUNCATED + 1))
    rows = count if totals else count + steps
    columns = _read_columns(message.columns, environment, episodes.columns, rows)
    if totals:
        return Rollouts(lengths, endings, columns)
    actions = read_actions(message.actions, "actions", steps, environment.action_space)
    return Rollouts(lengths, endings, columns, actions)


def _read_columns(
    arrays: Mapping[str, pb.Array], environment: Environment, names: tuple[str, ...], rows: int
) -> Columns:
    columns = {}
    shape: tuple[int | None, ...]
    for name in names:
        array, label = arrays[name] if name in arrays else pb.Array(), f"The column {name!r}"
        if name == "features":
            shape = rows, len(environment.features)
            columns[name] = unpack(array, label, shape) if shape[1] else np.zeros(shape)
        elif name == "legal":
            width = None if environment.candidates else environment.action_space.logits
            columns[name] = unpack(array, label, (rows, width)) != 0
        elif name == "candidates" and environment.candidates:
            longest = arrays["legal"].shape[1:2] if "legal" in arrays else ()
            shape = rows, longest[0] if longest else None, len(environment.candidates)
            columns[name] = unpack(array, label, shape)
            if columns[name].shape[1] > MOST_CANDIDATES:
                raise ShailError(f"{label} has lists of over {MOST_CANDIDATES:,}. Send fewer.")
        elif name == "advice":
            columns[name] = read_actions(array, label, rows, environment.action_space)
        elif name in environment.extras:
            columns[name] = unpack(array, label, (rows, *array.shape[1:]))
        else:
            columns[name] = unpack(array, label, (rows,))
    return columns

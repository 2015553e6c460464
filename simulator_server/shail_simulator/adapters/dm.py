"""`dm:HOST:PORT`: a bridge to a dm_env_rpc server.

Each episode has a stream and a world of its own, which are given up as soon as it is over.
Episodes in a world that the options name take turns.
"""

import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as dm
from dm_env_rpc.v1 import message_utils, tensor_utils
from dm_env_rpc.v1.dm_env_rpc_pb2_grpc import EnvironmentStub
from dm_env_rpc.v1.error import DmEnvRpcError

from shail_protocol.environment import Environment, Shaping
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED
from shail_protocol.errors import ShailError, UnknownNameError, UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.action_parts import action_fields
from shail_simulator.adapters.dm_specs import Layout, lay_out
from shail_simulator.adapters.options import builder, hidden_options
from shail_simulator.adapters.seeding import short_seed
from shail_simulator.adapters.single import SingleWorld, horizon_fields
from shail_simulator.adapters.turns import TURN
from shail_simulator.options import parse, read_option
from shail_simulator.world import Builder, World

OWN_OPTIONS = ("action", "features", "world", "max_episode_steps", "max_batch")
REQUESTS = ("create", "join", "reset")
"""An option such as create.KEY is a setting of that request."""
MOST_WORLDS = 256
FIRST_ANSWER_SECONDS = 60.0
_SECONDS_TO_FREE_A_WORLD = 2.0

# dm-env-rpc 1.1.7 does this for every array that it unpacks, and NumPy 2.5 deprecates it.
warnings.filterwarnings(
    "ignore", "Setting the shape on a NumPy array", DeprecationWarning, tensor_utils.__name__
)


def dm_builder(name: str, operator_options: Mapping[str, str]) -> Builder:
    """`name` is dm:HOST:PORT, as the operator typed it."""
    address = name.removeprefix("dm:")
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal()):
        raise ShailError(f"{name} has no address. Write dm:HOST:PORT.")
    for key in operator_options:
        request, _, setting = key.partition(".")
        if key not in OWN_OPTIONS and not (request in REQUESTS and setting):
            known = *OWN_OPTIONS, *(f"{request}.KEY" for request in REQUESTS)
            raise UnknownNameError.among("option", key, known)
    stub = EnvironmentStub(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))

    def build(options: Mapping[str, str]) -> World:
        remote, alone = Remote(address, stub, options), "world" in options
        with (
            TURN.taken() if alone else nullcontext(),
            blamed_on(name),
            closing(Stream(remote, FIRST_ANSWER_SECONDS)) as stream,
        ):
            layout = lay_out(stream.join(seed=0), remote.options)
        scored = "reward" in layout.signal_sources
        environment = Environment(
            name=name,
            about=f"The dm_env_rpc server at {address}.",
            features=layout.features,
            signals=layout.signals,
            **action_fields(layout.actions),
            **horizon_fields(remote.count("max_episode_steps", most=10**9)),
            max_batch=1 if alone else remote.count("max_batch", most=MOST_WORLDS) or 1,
            options=hidden_options(operator_options),
            shapings=(Shaping("reward", "reward"),) if scored else (),
            score="reward" if scored else "",
        )
        return SingleWorld(environment, partial(Episode, remote, layout), alone=alone, pooled=False)

    return builder(build, operator_options)


@dataclass(frozen=True)
class Remote:
    """A dm_env_rpc server, and the options to use it with."""

    address: str
    stub: Any
    options: Mapping[str, str]

    def settings(self, request: str, seed: int) -> dict[str, Any]:
        """The value SEED stands for the episode's seed, mixed down to fit any integer setting."""
        small_seed = short_seed(seed)
        return {
            key.partition(".")[2]: tensor_utils.pack_tensor(
                small_seed if text == "SEED" else parse(text)
            )
            for key, text in self.options.items()
            if key.startswith(f"{request}.")
        }

    def count(self, key: str, most: int) -> int | None:
        """An option that is a whole number, if it is set."""
        return read_option(key, self.options[key], int, 1, most) if key in self.options else None


class Stream:
    """One call of `Process`. The package's own Connection has no deadline, and never ends it."""

    def __init__(self, remote: Remote, timeout: float | None = None) -> None:
        self._remote, self._exits = remote, ExitStack()
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._call = remote.stub.Process(iter(self._requests.get, None), timeout=timeout)
        self._exits.callback(self._requests.put, None)
        self._exits.callback(self._call.cancel)

    def join(self, seed: int) -> Any:
        """Join a new world, or the one that the options name, and give its specs."""
        world, settings = self._remote.options.get("world"), self._remote.settings
        if world is None:
            create = dm.CreateWorldRequest(settings=settings("create", seed))
            world = self.send(create, _SECONDS_TO_FREE_A_WORLD).world_name
            self._exits.callback(self.send, dm.DestroyWorldRequest(world_name=world))
        join = dm.JoinWorldRequest(world_name=world, settings=settings("join", seed))
        self.send(join, _SECONDS_TO_FREE_A_WORLD)
        self._exits.callback(self.send, dm.LeaveWorldRequest())
        return self.send(dm.ResetRequest(settings=settings("reset", seed))).specs

    def send(self, request: Any, patience: float = 0) -> Any:
        """A refused request is repeated for `patience` seconds: a server with room for one world
        may still be busy with an episode that was just dropped."""
        packed, field = message_utils.pack_environment_request(request)
        server = f"The dm_env_rpc server at {self._remote.address}"
        deadline = time.monotonic() + patience
        while True:
            self._requests.put(packed)
            try:
                return message_utils.unpack_environment_response(next(self._call), field)
            except DmEnvRpcError as error:
                if time.monotonic() >= deadline:
                    raise UserCodeError(f"{server} refused {field}: {error.message}") from None
            except grpc.RpcError, StopIteration:
                raise UserCodeError(
                    f"{server} gave no answer to {field} ({self._call.code().name}). "
                    "Check that it is running, and the HOST:PORT."
                ) from None
            time.sleep(0.1)

    def close(self) -> None:
        with suppress(UserCodeError):  # It would hide the failure that led here.
            self._exits.close()


class Episode:
    """One sequence of a dm_env_rpc world, as a `Single`."""

    def __init__(self, remote: Remote, layout: Layout) -> None:
        self._stream, self._layout = Stream(remote), layout

    def reset(self, seed: int) -> None:
        specs, layout = self._stream.join(seed), self._layout
        self._action_uids = _uids(specs.actions, [spec.name for spec in layout.action_specs])
        observed = [*layout.feature_sources, *layout.signal_sources.values()]
        self._observation_uids = _uids(specs.observations, observed)
        if self._send_step({}) != RUNNING:  # The first step starts the sequence.
            raise UserCodeError("A dm_env_rpc sequence ended at its first step. Start it RUNNING.")

    def step(self, action: Any) -> int:
        return self._send_step(self._layout.pack_action(action))

    def read(self, column: str) -> Any:
        if column == "features":
            return np.concatenate([self._values(name) for name in self._layout.feature_sources])
        if column == "terminated":
            return self._ending == TERMINATED
        return self._values(self._layout.signal_sources[column]).item()

    def close(self) -> None:
        self._stream.close()

    def _send_step(self, actions: Mapping[str, Any]) -> int:
        request = dm.StepRequest(
            actions={self._action_uids[name]: tensor for name, tensor in actions.items()},
            requested_observations=self._observation_uids.values(),
        )
        reply = self._stream.send(request)
        self._observations = reply.observations
        self._ending = {dm.RUNNING: RUNNING, dm.TERMINATED: TERMINATED}.get(reply.state, TRUNCATED)
        return self._ending

    def _values(self, name: str) -> np.ndarray:
        tensor = self._observations[self._observation_uids[name]]
        return np.ravel(tensor_utils.unpack_tensor(tensor))


def _uids(specs: Mapping[int, Any], names: list[str]) -> dict[str, int]:
    uids = {spec.name: uid for uid, spec in specs.items()}
    if missing := set(names) - uids.keys():
        raise UserCodeError(
            f"A dm_env_rpc world lacks {min(missing)!r}, which the first had. Give all the same."
        )
    return {name: uids[name] for name in names}

"""The three calls of the protocol, over any worlds."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import grpc
import numpy as np

from shail_protocol import MESSAGE_BYTES, PROTOCOL_VERSION, messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import unpack_integers
from shail_protocol.episodes import RUNNING, Rollouts
from shail_protocol.errors import LimitError, ShailError, UnknownNameError, UserCodeError
from shail_protocol.simulator_pb2_grpc import SimulatorServicer
from shail_simulator.world import Builder, World

log = logging.getLogger("shail.simulator")

_THREADS = os.cpu_count() or 1
_LONGEST_ERROR = 1000
"""Characters. A status that outgrows gRPC's limit on metadata would be lost."""


class NoEpisodeError(ShailError):
    """A step with no episode running."""


class NoRolloutError(ShailError):
    """A rollout of an environment that can only be stepped."""


_CODES = {
    NoRolloutError: grpc.StatusCode.UNIMPLEMENTED,
    UserCodeError: grpc.StatusCode.ABORTED,
    UnknownNameError: grpc.StatusCode.NOT_FOUND,
    LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    NoEpisodeError: grpc.StatusCode.FAILED_PRECONDITION,
}


class Service(SimulatorServicer):
    def __init__(self, builders: Mapping[str, Builder]) -> None:
        self._builders = builders
        self._build = lru_cache(maxsize=32)(lambda name, options: builders[name](dict(options)))
        self._pool = ThreadPoolExecutor(_THREADS, "rollout")

    def world(self, name: str, options: Mapping[str, str]) -> World:
        if name not in self._builders:
            raise UnknownNameError.among("environment", name, self._builders)
        return self._build(name, frozenset(options.items()))

    def Describe(
        self, request: pb.DescribeRequest, context: grpc.ServicerContext
    ) -> pb.DescribeReply:
        with _errors_as_status(context):
            names = [request.environment] if request.environment else self._builders
            worlds = [self.world(name, request.options) for name in names]
            return pb.DescribeReply(
                protocol_version=PROTOCOL_VERSION,
                environments=[messages.write_environment(world.environment) for world in worlds],
            )

    def Play(
        self, request_iterator: Iterator[pb.PlayRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.PlayReply]:
        running = 0
        with _errors_as_status(context), ExitStack() as held:
            for request in request_iterator:
                if request.HasField("reset"):
                    world = self.world(request.reset.environment, request.reset.options)
                    episodes = messages.read_episodes(request.reset, world.environment)
                    fitting = MESSAGE_BYTES // (world.row_bytes(episodes.columns) + 1)
                    if len(episodes) > fitting:
                        raise LimitError(
                            f"These columns of {len(episodes)} episodes overflow a message of "
                            f"{MESSAGE_BYTES} bytes. Reset at most {fitting} at a time."
                        )
                    held.close()
                    batch = world.batch()
                    held.callback(batch.close)
                    report = batch.reset(episodes)
                elif not request.HasField("actions"):
                    raise ShailError("The request is empty. Send a reset or actions.")
                elif not running:
                    raise NoEpisodeError("No episode is running. Send a reset first.")
                else:
                    valid = range(len(world.environment.actions))
                    actions = unpack_integers(request.actions, "actions", running, valid)
                    report = batch.step(actions.astype(np.int64))
                running = np.count_nonzero(report.endings == RUNNING)
                yield messages.write_report(report)

    def Rollout(
        self, request: pb.RolloutRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.RolloutReply]:
        with _errors_as_status(context):
            world = self.world(request.episodes.environment, request.episodes.options)
            if not world.environment.rollout:
                raise NoRolloutError(f"{world.environment.name} has no Rollout. Use Play.")
            episodes = messages.read_episodes(request.episodes, world.environment)
            policies = None
            if request.HasField("policies"):
                policies = messages.read_policies(
                    request.policies, world.environment, len(episodes)
                )
            elif not episodes.expert:
                raise ShailError("Nobody is there to act. Send policies, or name an expert.")
            if request.totals and set(episodes.columns) - set(world.environment.signal_names):
                raise ShailError("Only signals have totals. Ask for steps, or for signals alone.")

            # Stay a few jobs ahead of the client, so that a slow reader costs no memory.
            ahead: deque[Future[Rollouts]] = deque()
            for job in world.rollout_jobs(episodes, policies, request.totals):
                ahead.append(self._pool.submit(job))
                if len(ahead) > _THREADS:
                    yield messages.write_rollouts(ahead.popleft().result())
            for future in ahead:
                yield messages.write_rollouts(future.result())


@contextmanager
def _errors_as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except ShailError as error:
        code = _CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
        text = str(error)[:_LONGEST_ERROR]
        log.info("Refused %s with %s: %s", context.peer(), code.name, text)
        context.abort(code, text)

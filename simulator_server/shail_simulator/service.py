"""The three calls of the protocol, over any worlds. The gate turns their errors into statuses."""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import cast

import grpc
import numpy as np

from shail_protocol import MESSAGE_BYTES, PROTOCOL_VERSION, REVISION, messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.episodes import Episodes, Rollouts
from shail_protocol.errors import LimitError, NoRolloutError, ShailError, UnknownNameError, listing
from shail_protocol.pilots import PilotReader
from shail_protocol.simulator_pb2_grpc import SimulatorServicer
from shail_simulator import metrics
from shail_simulator.limits import Limits
from shail_simulator.world import Builder, PilotedWorld, RolloutWorld, World

log = logging.getLogger("shail.simulator")

_THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_OPTION_CHARACTERS = 2**16
"""Of all a request's options together. Worlds are kept by their options."""


class NoEpisodeError(ShailError):
    """A step with no episode running."""


class Service(SimulatorServicer):
    def __init__(
        self,
        builders: Mapping[str, Builder],
        limits: Limits | None = None,
        read_pilots: PilotReader | None = None,
    ) -> None:
        self._builders, self._limits, self._read_pilots = builders, limits or Limits(), read_pilots
        self._build = lru_cache(maxsize=32)(lambda name, options: builders[name](dict(options)))
        self._pool = ThreadPoolExecutor(_THREADS, "rollout")

    def world(self, name: str, options: Mapping[str, str]) -> World:
        if name not in self._builders:
            raise UnknownNameError.among("environment", name, self._builders)
        if sum(len(key) + len(value) for key, value in options.items()) > _OPTION_CHARACTERS:
            raise LimitError(f"The options are over {_OPTION_CHARACTERS} characters. Send fewer.")
        return self._build(name, frozenset(options.items()))

    def Describe(
        self, request: pb.DescribeRequest, context: grpc.ServicerContext
    ) -> pb.DescribeReply:
        names = [request.environment] if request.environment else self._builders
        worlds = {name: self.world(name, request.options) for name in names}
        described = [self._describe(world) for world in worlds.values()]
        if not request.revision:
            described = _for_revision_0(described)
        log.info("Described %s to %s", listing(names), context.peer())
        return pb.DescribeReply(
            protocol_version=PROTOCOL_VERSION,
            revision=REVISION,
            environments=described,
            seconds_a_step={name: getattr(w, "seconds_a_step", 0) for name, w in worlds.items()},
        )

    def Play(
        self, request_iterator: Iterator[pb.PlayRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.PlayReply]:
        running = 0
        with ExitStack() as held:
            for request in request_iterator:
                if request.HasField("reset"):
                    world = self.world(request.reset.environment, request.reset.options)
                    episodes = self._read(request.reset, world)
                    _require_one_message(world, episodes)
                    held.close()
                    batch = held.enter_context(closing(world.batch()))
                    report = batch.reset(episodes)
                    metrics.EPISODES.labels(episodes.environment).inc(len(episodes))
                    steps = metrics.STEPS.labels(episodes.environment)
                elif not request.HasField("actions"):
                    raise ShailError("The request is empty. Send a reset or actions.")
                elif not running:
                    raise NoEpisodeError("No episode is running. Send a reset first.")
                else:
                    space = world.environment.action_space
                    actions = messages.read_actions(request.actions, "actions", running, space)
                    report = batch.step(actions if space.shape else actions.astype(np.int64))
                    steps.inc(running)
                running = len(report.endings) - int(np.count_nonzero(report.endings))
                yield messages.write_report(report)

    def Rollout(
        self, request: pb.RolloutRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.RolloutReply]:
        name = request.episodes.environment
        world = self.world(name, request.episodes.options)
        if not (
            self._takes_saved(world) if request.HasField("saved") else world.environment.rollout
        ):
            what = " for saved policies" * request.HasField("saved")
            raise NoRolloutError(f"{name} has no Rollout{what}. Use Play.")
        jobs = self._jobs(request, world)
        serial, steps = getattr(world, "serial", False), 0
        with closing((job() for job in jobs) if serial else self._pooled(jobs)) as done:
            for rollouts in done:
                metrics.EPISODES.labels(name).inc(len(rollouts))
                metrics.STEPS.labels(name).inc(rollouts.steps)
                steps += rollouts.steps
                self._limits.require("max_call_steps", steps, "steps so far")
                yield messages.write_rollouts(rollouts)

    def _jobs(self, request: pb.RolloutRequest, world: World) -> Iterator[Callable[[], Rollouts]]:
        is_saved = request.HasField("saved")
        max_batch = messages.SAVED_BATCH if is_saved else 0
        episodes, policies = self._read(request.episodes, world, max_batch), None
        episodes = self._affordable(episodes, world, is_saved)
        if request.totals and set(episodes.columns) - set(world.environment.signal_names):
            raise ShailError("Only signals have totals. Ask for steps, or for signals alone.")
        if is_saved and self._read_pilots:
            pilots = self._read_pilots(messages.read_saved_policies(request.saved, len(episodes)))
            return cast(PilotedWorld, world).piloted_jobs(episodes, pilots, request.totals)
        if request.HasField("policies"):
            policies = messages.read_policies(request.policies, world.environment, len(episodes))
        elif not episodes.expert:
            raise ShailError("Nobody is there to act. Send policies, or name an expert.")
        return cast(RolloutWorld, world).rollout_jobs(episodes, policies, request.totals)

    def _affordable(self, episodes: Episodes, world: World, is_saved: bool) -> Episodes:
        """An open-ended task's horizon says nothing of its steps, so those count as they come.

        So do those of saved policies, whose batch was not cut to fit the limit.
        An episode that is cut here is over the limit by itself, and so is never reported.
        """
        if world.environment.open_ended or is_saved:
            return replace(episodes, horizon=min(episodes.horizon, self._limits.max_call_steps + 1))
        most_steps = len(episodes) * episodes.horizon
        self._limits.require("max_call_steps", most_steps, "steps (episodes times horizon)")
        return episodes

    def _pooled(self, jobs: Iterator[Callable[[], Rollouts]]) -> Generator[Rollouts]:
        """In order, and only a few jobs ahead of the client, so a slow reader costs no memory."""
        first = list(islice(jobs, 2))
        if len(first) == 1:  # Handing it to another thread would take as long as a small job.
            yield first[0]()
            return
        ahead: deque[Future[Rollouts]] = deque()
        try:
            for job in chain(first, jobs):
                ahead.append(self._pool.submit(job))
                if len(ahead) > _THREADS:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            for future in ahead:
                future.cancel()

    def _describe(self, world: World) -> pb.Environment:
        """With a max_batch that keeps a learner's calls inside this server's limits."""
        described = messages.write_environment(world.environment)
        described.max_batch = min(described.max_batch, self._limits.max_batch)
        if self._takes_saved(world):
            described.rollout_policies.append("saved")
        if described.rollout:
            affordable = max(self._limits.max_call_steps // described.horizon, 1)
            described.max_batch = min(described.max_batch, affordable)
        return described

    def _takes_saved(self, world: World) -> bool:
        return bool(self._read_pilots) and hasattr(world, "piloted_jobs")

    def _read(self, message: pb.Episodes, world: World, max_batch: int = 0) -> Episodes:
        self._limits.require("max_batch", len(message.seeds.data) // 8, "episodes")
        return messages.read_episodes(message, world.environment, max_batch)


def _for_revision_0(described: list[pb.Environment]) -> list[pb.Environment]:
    """Such a client knows features by their aliases, and would take parts for a broken server.

    Nor could it go on through `Play` after an episode that is too long for `Rollout`.
    """
    usable = [environment for environment in described if environment.actions]
    if not usable:
        raise ShailError(
            f"This client is too old for {listing(found.name for found in described)}, where an "
            "action is not a single choice. Upgrade shail, or, in a client of your own, set "
            f"DescribeRequest.revision to {REVISION}."
        )
    for environment in usable:
        environment.rollout &= not environment.open_ended
        for feature in environment.features:
            feature.name, feature.alias = feature.alias or feature.name, ""
    return usable


def _require_one_message(world: World, episodes: Episodes) -> None:
    fitting = MESSAGE_BYTES // (world.row_bytes(episodes.columns) + 1)
    if len(episodes) > fitting:
        raise LimitError(
            f"These columns of {len(episodes)} episodes overflow a message of "
            f"{MESSAGE_BYTES} bytes. Reset at most {fitting} at a time."
        )

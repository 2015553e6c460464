"""The learner's end of the protocol: checked replies, a deadline on each, and plain errors."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

import grpc
import numpy as np

from shail_protocol import MESSAGE_BYTES, PROTOCOL_VERSION, REPLY_SECONDS, messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack
from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, Episodes, Integers, LinearPolicies, Report, Rollouts
from shail_protocol.errors import ShailError, SimulatorError
from shail_protocol.simulator_pb2_grpc import SimulatorStub

CONNECT_SECONDS = 3.0


class Client:
    """A connection to the simulator at `address`."""

    def __init__(self, address: str, timeout: float = REPLY_SECONDS) -> None:
        self.address, self.timeout = address, timeout
        options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
        self._channel = grpc.insecure_channel(address, options)
        self._stub = SimulatorStub(self._channel)
        self._deadlines: dict[Any, float] = {}
        self._closed = Event()
        Thread(target=self._cancel_overdue_calls, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def describe(
        self, name: str = "", options: Mapping[str, str] | None = None
    ) -> list[Environment]:
        """Every environment that the simulator hosts, or the named one."""
        try:
            grpc.channel_ready_future(self._channel).result(CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise SimulatorError(
                f"No simulator answers at {self.address}. Start one with `shail serve`, check "
                "the HOST:PORT, or give no address and shail will start its own."
            ) from None
        with self._explained("its description"):
            request = pb.DescribeRequest(environment=name, options=options)
            reply = self._stub.Describe(request, timeout=self.timeout)
            if reply.protocol_version != PROTOCOL_VERSION:
                raise ShailError(
                    f"It speaks version {reply.protocol_version}, and this shail speaks "
                    f"{PROTOCOL_VERSION}. Upgrade the older of the two."
                )
            return [messages.read_environment(message) for message in reply.environments]

    def rollout(
        self,
        environment: Environment,
        episodes: Episodes,
        policies: LinearPolicies | None,
        totals: bool = False,
    ) -> Iterator[Rollouts]:
        """Whole episodes in chunks, in as many calls as the limits require."""
        start = 0
        while start < len(episodes):
            size = min(environment.max_batch, len(episodes) - start)
            while policies and size > 1 and _too_large(policies[start : start + size]):
                size //= 2
            part = slice(start, start + size)
            yield from self._rollout_call(
                environment, episodes[part], policies[part] if policies else None, totals
            )
            start += size

    @contextmanager
    def play(self, environment: Environment) -> Iterator["PlayStream"]:
        requests: SimpleQueue[pb.PlayRequest | None] = SimpleQueue()
        call = self._stub.Play(iter(requests.get, None))
        try:
            yield PlayStream(self, environment, requests, call)
        finally:
            requests.put(None)
            call.cancel()

    def _rollout_call(
        self,
        environment: Environment,
        episodes: Episodes,
        policies: LinearPolicies | None,
        totals: bool,
    ) -> Iterator[Rollouts]:
        request = pb.RolloutRequest(
            episodes=messages.write_episodes(episodes),
            policies=messages.write_policies(policies) if policies else None,
            totals=totals,
        )
        call, left = self._stub.Rollout(request), len(episodes)
        try:
            while left:
                with self._explained("a rollout"):
                    chunk = messages.read_rollouts(self._next(call), environment, episodes, totals)
                    left -= len(chunk)
                    if left < 0:
                        raise ShailError("It sent more episodes than seeds. Send one for each.")
                yield chunk
        finally:
            call.cancel()

    def _next(self, call: Any) -> Any:
        self._deadlines[call] = time.monotonic() + self.timeout
        try:
            reply = next(call, None)
        finally:
            del self._deadlines[call]
        if reply is None:
            raise ShailError("It ended the call early. Answer every request and every seed.")
        return reply

    def _cancel_overdue_calls(self) -> None:
        # gRPC's own deadline covers a whole stream, and a training may take hours.
        while not self._closed.wait(min(self.timeout / 4, 0.5)):
            for call, deadline in self._deadlines.copy().items():
                if time.monotonic() > deadline:
                    call.cancel()

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        """Turn a failed call, or a wrong reply, into an error that says where and why."""
        simulator = f"The simulator at {self.address}"
        try:
            yield
        except ShailError as error:
            raise SimulatorError(f"{simulator} broke the protocol in {what}. {error}") from None
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
            if code in (grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED):
                text = (
                    f"{simulator} gave no answer to {what} in {self.timeout:g} s. "
                    "Restart it, or raise --timeout if it is only slow."
                )
            elif code == grpc.StatusCode.UNAVAILABLE:
                text = f"{simulator} went away during {what}. Start it again."
            elif "larger than max" in details:
                text = (
                    f"{simulator} and shail met gRPC's size limit in {what}: {details}. "
                    "Lower the simulator's max_batch, or send smaller chunks."
                )
            elif code in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.INVALID_ARGUMENT):
                text = details
            elif code == grpc.StatusCode.ABORTED:
                text = f"The environment failed in {what}. {details}"
            else:
                text = f"{simulator} failed in {what} ({code.name}). {details}"
            raise SimulatorError(text) from None


class PlayStream:
    """A batch of episodes that step together. Those that end leave the batch."""

    def __init__(
        self,
        client: Client,
        environment: Environment,
        requests: "SimpleQueue[pb.PlayRequest | None]",
        call: Any,
    ) -> None:
        self._client, self.environment = client, environment
        self._requests, self._call = requests, call
        self._columns: tuple[str, ...] = ()
        self._time = self._horizon = 0

    def reset(self, episodes: Episodes) -> Report:
        self._columns, self._time = episodes.columns, 0
        self._horizon = episodes.horizon or self.environment.horizon
        request = pb.PlayRequest(reset=messages.write_episodes(episodes))
        return self._exchange(request, len(episodes))

    def step(self, actions: Integers) -> Report:
        self._time += 1
        return self._exchange(pb.PlayRequest(actions=pack(actions.astype(np.int32))), len(actions))

    def _exchange(self, request: pb.PlayRequest, rows: int) -> Report:
        with self._client._explained(f"step {self._time}" if self._time else "a reset"):
            self._requests.put(request)
            reply = self._client._next(self._call)
            report = messages.read_report(reply, self.environment, self._columns, rows)
            if self._time == 0 and (report.endings != RUNNING).any():
                raise ShailError("An episode ended before its first step. Report it as RUNNING.")
            if self._time >= self._horizon and (report.endings == RUNNING).any():
                raise ShailError("An episode ran past its horizon. Report it as TRUNCATED.")
            return report


def _too_large(policies: LinearPolicies) -> bool:
    seed_and_player_bytes = 12
    return policies.weights.nbytes + seed_and_player_bytes * len(policies.players) > MESSAGE_BYTES

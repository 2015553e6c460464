"""The learner's end of the protocol: checked replies, a deadline on each, and plain errors."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import islice
from math import ceil
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np

from shail_protocol import MESSAGE_BYTES, PROTOCOL_VERSION, REPLY_SECONDS, messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack
from shail_protocol.channels import CONNECT_SECONDS, Access, count_replicas
from shail_protocol.environment import Environment
from shail_protocol.episodes import RUNNING, Episodes, Integers, LinearPolicies, Report, Rollouts
from shail_protocol.errors import ShailError, SimulatorError
from shail_protocol.retries import Patience, SimulatorLost
from shail_protocol.simulator_pb2_grpc import SimulatorStub
from shail_protocol.watchdog import Overdue, Tick, Watchdog, no_tick

RETURN_SECONDS = 20.0
"""How long a client waits for a simulator that went away, unless its timeout is shorter."""


class Client:
    """A connection to the simulator at `address`, or to its replicas in turn.

    TLS and the token come from SHAIL_CA_FILE and SHAIL_TOKEN, except for a `private` simulator:
    our own child, which nobody would restart either.
    """

    def __init__(
        self, address: str, timeout: float = REPLY_SECONDS, workers: int = 1, private: bool = False
    ) -> None:
        self.address, self.timeout, self._workers = address, timeout, workers
        self.patience = min(timeout, 1 if private else RETURN_SECONDS)
        self.access = Access() if private else Access.from_environment()
        self._channel = self.access.open_channel(address)
        self._stub = SimulatorStub(self._channel)
        self._watchdog = Watchdog(timeout)

    def close(self) -> None:
        self._watchdog.close()
        self._channel.close()

    @cached_property
    def width(self) -> int:
        """How many calls to keep open at once, so that every server has work."""
        return max(self._workers, count_replicas(self.address))

    def describe(
        self, name: str = "", options: Mapping[str, str] | None = None
    ) -> list[Environment]:
        """Every environment that the simulator hosts, or the named one."""
        reply = self._first_reply(pb.DescribeRequest(environment=name, options=options))
        with self._checked("its description"):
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
        tick: Tick = no_tick,
    ) -> Iterator[Rollouts]:
        """Whole episodes in order, each once, even if the simulator restarts meanwhile."""
        done, patience = 0, Patience(self.patience, tick)
        while done < len(episodes):
            requests = self._requests(environment, episodes, policies, totals, done)
            with patience.attempt(), closing(self._overlapped(requests)) as calls:
                for call, left in calls:
                    while left:
                        reply = self._next(call, "a rollout", tick)
                        with self._checked("a rollout"):
                            chunk = messages.read_rollouts(reply, environment, episodes, totals)
                            if len(chunk) > left:
                                raise ShailError("It sent more episodes than seeds. Send one each.")
                        done, left = done + len(chunk), left - len(chunk)
                        patience.renew()
                        tick(chunk.steps)
                        yield chunk

    @contextmanager
    def play(self, environment: Environment, tick: Tick = no_tick) -> Iterator["PlayStream"]:
        """A stream of its own. `tick` hears only of waiting: the caller counts the steps."""
        requests: SimpleQueue[pb.PlayRequest | None] = SimpleQueue()
        call = self._stub.Play(iter(requests.get, None), metadata=self.access.metadata)
        try:
            yield PlayStream(self, environment, requests, call, tick)
        finally:
            requests.put(None)
            call.cancel()

    def _first_reply(self, request: pb.DescribeRequest) -> pb.DescribeReply:
        patience = Patience(min(self.timeout, CONNECT_SECONDS))
        try:
            while True:
                with patience.attempt():
                    try:
                        return self._stub.Describe(
                            request, timeout=self.timeout, metadata=self.access.metadata
                        )
                    except grpc.RpcError as error:
                        raise self._explain(error, "its description") from None
        except SimulatorLost as lost:
            raise SimulatorError(self._explain_silence(lost.cause)) from None

    def _requests(
        self,
        environment: Environment,
        episodes: Episodes,
        policies: LinearPolicies | None,
        totals: bool,
        start: int,
    ) -> Iterator[pb.RolloutRequest]:
        """The episodes from `start` on, shared among the servers and cut to fit the limits."""
        share = min(environment.max_batch, ceil((len(episodes) - start) / self.width))
        while start < len(episodes):
            size = min(share, len(episodes) - start)
            while policies and size > 1 and _too_large(policies[start : start + size]):
                size //= 2
            part, start = slice(start, start + size), start + size
            yield pb.RolloutRequest(
                episodes=messages.write_episodes(episodes[part]),
                policies=messages.write_policies(policies[part]) if policies else None,
                totals=totals,
            )

    def _overlapped(
        self, requests: Iterator[pb.RolloutRequest]
    ) -> Generator[tuple[Any, int], None, None]:
        """Each call and its number of episodes, with the next few calls already under way."""
        calls: deque[tuple[Any, int]] = deque()
        try:
            while True:
                for request in islice(requests, self.width - len(calls)):
                    call = self._stub.Rollout(request, metadata=self.access.metadata)
                    calls.append((call, request.episodes.seeds.shape[0]))
                if not calls:
                    return
                yield calls[0]
                calls.popleft()[0].cancel()
        finally:
            for call, _ in calls:
                call.cancel()

    def _next(self, call: Any, what: str, tick: Tick) -> Any:
        try:
            reply = self._watchdog.next_reply(call, tick)
        except (Overdue, grpc.RpcError) as error:
            raise self._explain(error, what) from None
        if reply is None:
            with self._checked(what):
                raise ShailError("It ended the call early. Answer every request and every seed.")
        return reply

    @contextmanager
    def _checked(self, what: str) -> Iterator[None]:
        """Around the reading of a reply: a fault in it is the simulator's."""
        try:
            yield
        except ShailError as error:
            raise SimulatorError(
                f"The simulator at {self.address} broke the protocol in {what}. {error}"
            ) from None

    def _explain(self, error: Overdue | grpc.RpcError, what: str) -> SimulatorError:
        """An error that says where and why a call failed."""
        simulator = f"The simulator at {self.address}"
        if isinstance(error, Overdue) or error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return SimulatorError(
                f"{simulator} gave no answer to {what} in {self.timeout:g} s. "
                "Restart it, or raise --timeout if it is only slow."
            )
        code, details = error.code(), error.details() or ""
        # gRPC reports some broken connections as UNKNOWN.
        broken = code == grpc.StatusCode.UNKNOWN and details.startswith("Stream removed")
        if broken or code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
            return SimulatorLost(f"{simulator} went away during {what}. Start it again.", details)
        if code == grpc.StatusCode.UNAUTHENTICATED:
            text = f"{simulator} needs its token. Set SHAIL_TOKEN to the same as the simulator's."
        elif "larger than max" in details:
            text = (
                f"{simulator} and shail met gRPC's size limit in {what}: {details}. For a reply, "
                "lower the simulator's max_batch or send smaller chunks. For a request, raise "
                "its --max-message-bytes."
            )
        elif code in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.INVALID_ARGUMENT):
            text = details
        elif code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            text = f"{simulator} reached a limit in {what}. {details}"
        elif code == grpc.StatusCode.ABORTED:
            text = f"The environment failed in {what}. {details}"
        else:
            text = f"{simulator} failed in {what} ({code.name}). {details}"
        return SimulatorError(text)

    def _explain_silence(self, cause: str) -> str:
        silence = f"No simulator answers at {self.address}"
        if "handshake" in cause.lower() or "verification" in cause.lower():
            return (
                f"{silence} over TLS: {cause.partition('last error: ')[2] or cause}. Check that "
                "SHAIL_CA_FILE vouches for that host. If the simulator has no TLS, unset "
                "SHAIL_CA_FILE and SHAIL_TOKEN: a token is never sent to another machine in clear."
            )
        plain = "" if self.access.uses_tls(self.address) else " If it uses TLS, set SHAIL_CA_FILE."
        return (
            f"{silence}. Start one with `shail serve`, check the HOST:PORT, "
            f"or give no address and shail will start its own.{plain}"
        )


class PlayStream:
    """A batch of episodes that step together. Those that end leave the batch.

    `reset` and `step` wait for their reply. To keep several streams busy at once, use
    `send_reset` or `send_step` on each, and then `receive`.
    """

    def __init__(
        self,
        client: Client,
        environment: Environment,
        requests: "SimpleQueue[pb.PlayRequest | None]",
        call: Any,
        tick: Tick,
    ) -> None:
        self._client, self.environment = client, environment
        self._requests, self._call, self._tick = requests, call, tick
        self._columns: tuple[str, ...] = ()
        self._time = self._horizon = self._rows = 0

    def reset(self, episodes: Episodes) -> Report:
        self.send_reset(episodes)
        return self.receive()

    def step(self, actions: Integers) -> Report:
        self.send_step(actions)
        return self.receive()

    def send_reset(self, episodes: Episodes) -> None:
        self._columns, self._time, self._rows = episodes.columns, 0, len(episodes)
        self._horizon = episodes.horizon or self.environment.horizon
        self._requests.put(pb.PlayRequest(reset=messages.write_episodes(episodes)))

    def send_step(self, actions: Integers) -> None:
        self._time, self._rows = self._time + 1, len(actions)
        self._requests.put(pb.PlayRequest(actions=pack(actions.astype(np.int32))))

    def receive(self) -> Report:
        what = f"step {self._time}" if self._time else "a reset"
        reply = self._client._next(self._call, what, self._tick)
        with self._client._checked(what):
            report = messages.read_report(reply, self.environment, self._columns, self._rows)
            if self._time == 0 and (report.endings != RUNNING).any():
                raise ShailError("An episode ended before its first step. Report it as RUNNING.")
            if self._time >= self._horizon and (report.endings == RUNNING).any():
                raise ShailError("An episode ran past its horizon. Report it as TRUNCATED.")
            return report


def _too_large(policies: LinearPolicies) -> bool:
    seed_and_player_bytes = 12
    return policies.weights.nbytes + seed_and_player_bytes * len(policies.players) > MESSAGE_BYTES

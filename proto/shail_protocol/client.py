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

from shail_protocol import MESSAGE_BYTES, PROTOCOL_VERSION, REPLY_SECONDS, REVISION, messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.channels import CONNECT_SECONDS, Access, count_replicas
from shail_protocol.environment import Environment
from shail_protocol.episodes import Episodes, LinearPolicies, Rollouts, SavedPolicies, SentPolicies
from shail_protocol.errors import OldSimulatorError, ShailError, SimulatorError
from shail_protocol.play_stream import PlayStream
from shail_protocol.replies import Replies, explain_silence
from shail_protocol.retries import Patience, SimulatorLost
from shail_protocol.simulator_pb2_grpc import SimulatorStub
from shail_protocol.watchdog import Tick, no_tick

RETURN_SECONDS = 20.0
"""How long a client waits for a simulator that went away, unless its timeout is shorter."""
_LEEWAY = 3
"""How many times as long as the simulator expects a step may take, as on a busy machine."""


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
        self._replies = Replies(address, timeout)
        self.revision = REVISION
        """Of the protocol, as the simulator gave it with its last description."""
        self._seconds_a_step: dict[str, float] = {}

    def close(self) -> None:
        self._replies.close()
        self._channel.close()

    @cached_property
    def width(self) -> int:
        """How many calls to keep open at once, so that every server has work."""
        return max(self._workers, count_replicas(self.address))

    def describe(
        self, name: str = "", options: Mapping[str, str] | None = None
    ) -> list[Environment]:
        """Every environment that the simulator hosts, or the named one."""
        request = pb.DescribeRequest(environment=name, options=options, revision=REVISION)
        reply = self._first_reply(request)
        self.revision = reply.revision
        self._seconds_a_step |= {name: s for name, s in reply.seconds_a_step.items() if s > 0}
        with self._replies.checked("its description"):
            if reply.protocol_version != PROTOCOL_VERSION:
                raise ShailError(
                    f"It speaks version {reply.protocol_version}, and this shail speaks "
                    f"{PROTOCOL_VERSION}. Upgrade the older of the two."
                )
            return [messages.read_environment(message) for message in reply.environments]

    def refusal(self, wish: str, reason: str) -> SimulatorError:
        """Why a description lacks what revision 1 added: the simulator's age, or else `reason`."""
        if self.revision:
            return SimulatorError(reason)
        return OldSimulatorError(
            f"The simulator at {self.address} is too old for {wish}. "
            "Upgrade its shail, or the simulator.proto that it was written from."
        )

    def rollout(
        self,
        environment: Environment,
        episodes: Episodes,
        policies: SentPolicies | None,
        totals: bool = False,
        tick: Tick = no_tick,
    ) -> Iterator[Rollouts]:
        """Whole episodes in order, each once, even if the simulator restarts meanwhile."""
        is_network = isinstance(policies, LinearPolicies) and policies.layers
        if is_network and "network" not in environment.rollout_policies:
            reason = f"{environment.name} has no Rollout for networks. Use Play."
            raise self.refusal("networks in Rollout", reason)
        done, patience = 0, Patience(self.patience, tick)
        while done < len(episodes):
            requests = self._requests(environment, episodes, policies, totals, done)
            with patience.attempt(), closing(self._overlapped(requests)) as calls:
                for call, left in calls:
                    while left:
                        reply = self._replies.next(call, "a rollout", tick)
                        with self._replies.checked("a rollout"):
                            chunk = messages.read_rollouts(reply, environment, episodes, totals)
                            if len(chunk) > left:
                                raise ShailError("It sent more episodes than seeds. Send one each.")
                        done, left = done + len(chunk), left - len(chunk)
                        patience.renew()
                        tick(chunk.steps)
                        yield chunk

    @contextmanager
    def play(self, environment: Environment, tick: Tick = no_tick) -> Iterator[PlayStream]:
        """A stream of its own. `tick` hears only of waiting: the caller counts the steps."""
        requests: SimpleQueue[pb.PlayRequest | None] = SimpleQueue()
        call = self._stub.Play(iter(requests.get, None), metadata=self.access.metadata)
        seconds_a_row = min(_LEEWAY * self._seconds_a_step.get(environment.name, 0), self.timeout)
        try:
            yield PlayStream(self._replies, environment, requests, call, tick, seconds_a_row)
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
                        raise self._replies.explain(error, "its description") from None
        except SimulatorLost as lost:
            tls = self.access.uses_tls(self.address)
            raise SimulatorError(explain_silence(self.address, lost.cause, tls)) from None

    def _requests(
        self,
        environment: Environment,
        episodes: Episodes,
        policies: SentPolicies | None,
        totals: bool,
        start: int,
    ) -> Iterator[pb.RolloutRequest]:
        """The episodes from `start` on, shared among the servers and cut to fit the limits."""
        most = environment.max_batch
        if isinstance(policies, SavedPolicies):
            most = messages.SAVED_BATCH
        share = min(most, ceil((len(episodes) - start) / self.width))
        while start < len(episodes):
            size = min(share, len(episodes) - start)
            while policies and size > 1 and _too_large(policies[start : start + size], size):
                size //= 2
            part, start = slice(start, start + size), start + size
            yield messages.write_rollout_request(
                episodes[part], policies and policies[part], totals
            )

    def _overlapped(self, requests: Iterator[pb.RolloutRequest]) -> Generator[tuple[Any, int]]:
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


def can_roll_out(environment: Environment, policies: SentPolicies) -> bool:
    """Whether `Rollout` takes these policies. Any others go through `Play`."""
    if _too_large(policies[:1], 1):
        return False
    if isinstance(policies, SavedPolicies):
        return "saved" in environment.rollout_policies
    known = not policies.layers or "network" in environment.rollout_policies
    return environment.rollout and known and len(policies.layers) <= messages.MOST_LAYERS


def _too_large(policies: SentPolicies, episodes: int) -> bool:
    seed_and_player_bytes = 16
    return policies.nbytes + seed_and_player_bytes * episodes > MESSAGE_BYTES

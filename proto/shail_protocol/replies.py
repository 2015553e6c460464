"""Waiting for a simulator's replies, and saying plainly why one did not come or is unsound."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from shail_protocol.errors import NoRolloutError, ShailError, SimulatorError
from shail_protocol.retries import SimulatorLost
from shail_protocol.watchdog import Overdue, Tick, Watchdog


class Replies:
    """Those of one address. `what` always names the thing awaited, such as "a rollout"."""

    def __init__(self, address: str, timeout: float) -> None:
        self._address, self._timeout, self._watchdog = address, timeout, Watchdog()

    def close(self) -> None:
        self._watchdog.close()

    def next(self, call: Any, what: str, tick: Tick, work_seconds: float = 0) -> Any:
        """`work_seconds` is what the reply is known to take, and does not count as silence."""
        try:
            reply = self._watchdog.next_reply(call, self._timeout + work_seconds, tick)
        except (Overdue, grpc.RpcError) as error:
            raise self.explain(error, what) from None
        if reply is None:
            with self.checked(what):
                raise ShailError("It ended the call early. Answer every request and every seed.")
        return reply

    @contextmanager
    def checked(self, what: str) -> Iterator[None]:
        """Around the reading of a reply: a fault in it is the simulator's."""
        try:
            yield
        except ShailError as error:
            raise SimulatorError(
                f"The simulator at {self._address} broke the protocol in {what}. {error}"
            ) from None

    def explain(self, error: Overdue | grpc.RpcError, what: str) -> SimulatorError:
        """An error that says where and why a call failed."""
        simulator = f"The simulator at {self._address}"
        if isinstance(error, Overdue) or error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
            return SimulatorError(
                f"{simulator} gave no answer to {what} in {self._timeout:g} s. "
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
        use_play = code == grpc.StatusCode.UNIMPLEMENTED and what == "a rollout"
        return NoRolloutError(text) if use_play else SimulatorError(text)


def explain_silence(address: str, cause: str, tls: bool) -> str:
    """Why nothing answers, from gRPC's own account of it."""
    silence = f"No simulator answers at {address}"
    if "handshake" in cause.lower() or "verification" in cause.lower():
        return (
            f"{silence} over TLS: {cause.partition('last error: ')[2] or cause}. Check that "
            "SHAIL_CA_FILE vouches for that host. If the simulator has no TLS, unset "
            "SHAIL_CA_FILE and SHAIL_TOKEN: a token is never sent to another machine in clear."
        )
    plain = "" if tls else " If it uses TLS, set SHAIL_CA_FILE."
    return (
        f"{silence}. Start one with `shail serve`, check the HOST:PORT, "
        f"or give no address and shail will start its own.{plain}"
    )

"""What every call passes through: the token, the limits, a status for each error, the records."""

import logging
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from inspect import isgenerator
from threading import Semaphore
from typing import Any

import grpc

from shail_protocol.errors import (
    LimitError,
    NoRolloutError,
    ShailError,
    UnknownNameError,
    UserCodeError,
)
from shail_simulator import metrics
from shail_simulator.calls import Call
from shail_simulator.limits import Limits
from shail_simulator.security import Security
from shail_simulator.service import NoEpisodeError

log = logging.getLogger("shail.simulator")

SPARE_THREADS = 64
"""Beyond one for each open stream, to turn further calls away with."""

_HEALTH = "/grpc.health.v1.Health/"
_SLOT_SECONDS = 0.25
"""A client's next call may overtake the end of its last, so a full server waits this long."""
_LONGEST_ERROR = 600
"""Characters, of up to 12 bytes on the wire. A status beyond gRPC's 8 KiB would be lost."""


class TokenError(ShailError):
    """A call without the server's token."""


_CODES = {
    UnknownNameError: grpc.StatusCode.NOT_FOUND,
    LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    NoEpisodeError: grpc.StatusCode.FAILED_PRECONDITION,
    NoRolloutError: grpc.StatusCode.UNIMPLEMENTED,
    UserCodeError: grpc.StatusCode.ABORTED,
    TokenError: grpc.StatusCode.UNAUTHENTICATED,
    ShailError: grpc.StatusCode.INVALID_ARGUMENT,
}


class Gate(grpc.ServerInterceptor):
    """Serves every method as a two-way stream of bytes, which is the same on the wire.

    Left to itself, gRPC would wait without limit for a call's one request, before any check of
    ours, and would answer bytes that it cannot parse with INTERNAL.
    """

    def __init__(self, limits: Limits, security: Security) -> None:
        self._limits, self._security = limits, security
        self._slots = Semaphore(limits.max_streams)
        self._open: set[Call] = set()
        self._health_limits = replace(limits, max_idle_seconds=1)
        self._health_threads = ThreadPoolExecutor(16, "health")

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> grpc.RpcMethodHandler[Any, Any] | None:
        handler, path = continuation(handler_call_details), handler_call_details.method
        # Watch needs no token and never ends. The health protocol lets a server leave it out.
        if handler is None or path == f"{_HEALTH}Watch":
            return None
        health = path.startswith(_HEALTH)
        limits = self._health_limits if health else self._limits

        def serve(stream: Iterator[bytes], context: Any, send: Callable[[Any], None]) -> None:
            call = Call(path.rpartition("/")[2], context, send, limits)
            with self._attended(call), ExitStack() as held:
                if not health:
                    held.enter_context(self._admitted(call))
                _converse(call, handler, stream)

        # As gRPC's own health service does. Handed `send`, another thread can end an idle call.
        vars(serve).update(
            experimental_non_blocking=True,
            experimental_thread_pool=self._health_threads if health else None,
        )
        return grpc.stream_stream_rpc_method_handler(serve, None, handler.response_serializer)

    def end_idle_calls(self) -> None:
        for call in self._open.copy():
            if (idle := time.monotonic() - call.waiting_since) > call.limits.max_idle_seconds:
                cause = f"The client was idle for {idle:.1f} s"
                self._refuse(call, call.limits.exceeded("max_idle_seconds", cause))

    def _refuse(self, call: Call, error: ShailError) -> None:
        code = next(code for kind, code in _CODES.items() if isinstance(error, kind))
        # These quote only names, limits and the client. A mask would confirm a client's guess.
        ours = isinstance(error, UnknownNameError | LimitError)
        text = str(error) if ours else self._security.mask(str(error))
        if isinstance(error, UserCodeError) and self._security.mask.hides_text:
            log.error("%s from %s failed: %r", call.method, call.peer, text)
            text = "Its message may quote the operator's options. See the server's log."
        _end(call, code, text[:_LONGEST_ERROR].encode(errors="replace").decode())

    @contextmanager
    def _attended(self, call: Call) -> Iterator[None]:
        """However the call goes, it ends with a status."""
        self._open.add(call)
        try:
            yield
        except ShailError as error:
            self._refuse(call, error)
        except BaseException as error:
            if call.context.is_active() or not isinstance(error, grpc.RpcError):
                trace = self._security.mask(traceback.format_exc())
                log.error("%s from %s failed\n%s", call.method, call.peer, trace)
                _end(call, grpc.StatusCode.INTERNAL, f"{type(error).__name__}. See its log.")
        finally:
            self._open.remove(call)
            _end(call, call.context.code() or grpc.StatusCode.OK, "")

    @contextmanager
    def _admitted(self, call: Call) -> Iterator[None]:
        if not self._security.admits(call.context):
            raise TokenError("The token is missing or wrong. Send `authorization: Bearer TOKEN`.")
        if not self._slots.acquire(timeout=_SLOT_SECONDS):
            raise self._limits.exceeded("max_streams", "The service is full of open streams")
        try:
            with metrics.OPEN_STREAMS.track_inprogress():
                yield
        finally:
            self._slots.release()


def _converse(call: Call, handler: Any, stream: Iterator[bytes]) -> None:
    requests = call.requests(stream, handler.request_deserializer)
    if handler.request_streaming:
        replies = handler.stream_stream(requests, call.context)
    elif (request := next(requests, None)) is None:
        raise ShailError(f"{call.method} got no request. Send one.")
    elif handler.response_streaming:
        replies = handler.unary_stream(request, call.context)
    else:
        replies = [handler.unary_unary(request, call.context)]
    try:
        for reply in replies:
            call.reply(reply)
            if not call.context.is_active():
                return
    finally:
        if isgenerator(replies):
            replies.close()  # Frees its episodes and stops its work now, not when it is collected.


def _end(call: Call, code: grpc.StatusCode, text: str) -> None:
    if not call.end(code, text):
        return
    seconds = time.monotonic() - call.started
    metrics.CALLS.labels(call.method, code.name).inc()
    metrics.CALL_SECONDS.labels(call.method).observe(seconds)
    if text:  # %r, since it may quote the client.
        log.info("%s from %s ended with %s: %r", call.method, call.peer, code.name, text)
    else:
        log.debug("%s from %s took %.3f s", call.method, call.peer, seconds)

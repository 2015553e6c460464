"""One open call: its messages in and out, how long its client has been silent, and its end."""

import time
from collections.abc import Callable, Iterator
from math import inf
from threading import Lock
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from shail_protocol.errors import ShailError
from shail_simulator.limits import Limits


class Call:
    def __init__(
        self, method: str, context: Any, send: Callable[[Any], None], limits: Limits
    ) -> None:
        self.method, self.context, self.limits, self._send = method, context, limits, send
        self.peer, self.started = context.peer(), time.monotonic()
        self.waiting_since, self.sending = inf, False
        self._ending = Lock()

    def requests(self, stream: Iterator[bytes], parse: Callable[[bytes], Any]) -> Iterator[Any]:
        while True:
            self.waiting_since = time.monotonic()
            data = next(stream, None)
            self.waiting_since = inf
            if data is None:
                return
            self.limits.require("max_message_bytes", len(data), "bytes")
            try:
                request = parse(data)
            except DecodeError:
                raise ShailError(
                    f"The bytes are no request of {self.method}. Encode them as the .proto says."
                ) from None
            yield request

    def reply(self, message: Any) -> None:
        """Blocks while the client is not reading."""
        self.waiting_since, self.sending = time.monotonic(), True
        self._send(message)
        self.waiting_since, self.sending = inf, False

    def end(self, code: grpc.StatusCode, text: str) -> bool:
        """From any thread. Only the first ending counts, and gives True."""
        if not self._ending.acquire(blocking=False):
            return False
        if self.sending:
            self.context.cancel()  # A status would queue behind the reply that nobody reads.
        elif self.context.is_active():
            self.context.set_code(code)
            self.context.set_details(text)
            self._send(None)
        return True

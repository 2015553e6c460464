"""What no simulator behind grpcio can beat: cart-pole's bytes, ready made and never read.

The argument is `play`, for a reply to each request, or `trajectories`, for a stream of replies.
"""

import sys
from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

import grpc

from peers.common import rate, report
from peers.remote import serving

BYTES_A_STEP = 18
"""Four float32 features, a signal, and an action or an ending."""
SHAPES = {"play": (4096, 1), "trajectories": (2**17, 32)}
"""The steps in a reply, and the replies to a request."""


def add_service(server: grpc.Server) -> None:
    def reply(requests: Iterator[bytes], context: object) -> Iterator[bytes]:
        made = {kind: bytes(steps * BYTES_A_STEP) for kind, (steps, _) in SHAPES.items()}
        for kind in map(bytes.decode, requests):
            yield from [made[kind]] * SHAPES[kind][1]

    methods: dict[str, Any] = {"Carry": grpc.stream_stream_rpc_method_handler(reply)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])


def main(kind: str) -> None:
    requests, (steps, count) = SimpleQueue[bytes | None](), SHAPES[kind]
    with serving(add_service) as channel:
        call: Any = channel.stream_stream("/Bare/Carry")
        replies = call(iter(requests.get, None))

        def carry() -> int:
            requests.put(kind.encode())
            for _ in range(count):
                next(replies)
            return steps * count

        report(rate=rate(carry), setup="the bytes alone")
        requests.put(None)


if __name__ == "__main__":
    main(sys.argv[1])

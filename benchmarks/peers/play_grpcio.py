"""A batch of 4,096 cart-poles in NumPy, behind a grpcio stream of raw bytes that checks nothing."""

from collections.abc import Iterator
from queue import SimpleQueue
from typing import Any

import grpc
import numpy as np

from peers.common import SLOPES, rate, report
from peers.remote import advance, serving

BATCH, STEPS_AT_ONCE = 4096, 100


def simulate(requests: Iterator[bytes], context: object) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    state = rng.uniform(-0.05, 0.05, (4, BATCH))
    for request in requests:
        variables, fallen = advance(state, np.frombuffer(request, np.uint8) * 20.0 - 10, np)
        state = np.array(variables)
        if fallen.any():
            state[:, fallen] = rng.uniform(-0.05, 0.05, (4, fallen.sum()))
        yield state.astype(np.float32).tobytes() + fallen.tobytes()


def add_service(server: grpc.Server) -> None:
    methods: dict[str, Any] = {"Step": grpc.stream_stream_rpc_method_handler(simulate)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bare", methods)])


def main() -> None:
    requests, slopes = SimpleQueue[bytes | None](), SLOPES.astype(np.float32)
    features = np.zeros((4, BATCH), np.float32)
    with serving(add_service) as channel:
        step: Any = channel.stream_stream("/Bare/Step")
        replies = step(iter(requests.get, None))

        def play() -> int:
            nonlocal features
            for _ in range(STEPS_AT_ONCE):
                requests.put((slopes @ features > 0).tobytes())
                features = np.frombuffer(next(replies), np.float32, 4 * BATCH).reshape(4, BATCH)
            return STEPS_AT_ONCE * BATCH

        report(rate=rate(play), setup="NumPy physics")
        requests.put(None)


if __name__ == "__main__":
    main()

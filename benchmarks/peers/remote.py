"""What the two peers of `Play` share: cart-pole's physics, and a server in a second process."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

import grpc


def advance(state: Any, force: Any, functions: Any) -> tuple[tuple[Any, ...], Any]:
    """The next state and whether it has fallen. `functions` is `math`, or NumPy for a batch."""
    x, x_dot, theta, theta_dot = state
    sine, cosine = functions.sin(theta), functions.cos(theta)
    push = (force + 0.05 * theta_dot**2 * sine) / 1.1
    turning = (9.8 * sine - cosine * push) / (2 / 3 - 0.05 / 1.1 * cosine**2)
    moving = push - 0.05 / 1.1 * turning * cosine
    x, theta = x + 0.02 * x_dot, theta + 0.02 * theta_dot
    fallen = (abs(x) > 2.4) | (abs(theta) > 0.2094)
    return (x, x_dot + 0.02 * moving, theta, theta_dot + 0.02 * turning), fallen


@contextmanager
def serving(add_service: Callable[[grpc.Server], None]) -> Iterator[grpc.Channel]:
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("spawn").Process(target=_serve, args=(add_service, theirs))
    child.start()
    theirs.close()
    options = [("grpc.enable_http_proxy", 0)]
    with ours, grpc.insecure_channel(f"127.0.0.1:{ours.recv()}", options) as channel:
        yield channel
    child.join()


def _serve(add_service: Callable[[grpc.Server], None], parent: Connection) -> None:
    server = grpc.server(ThreadPoolExecutor(2))
    add_service(server)
    parent.send(server.add_insecure_port("127.0.0.1:0"))
    server.start()
    parent.poll(None)  # Until the parent closes its end.
    server.stop(0).wait()

"""A proxy on loopback that makes a server seem further away."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread


@contextmanager
def delayed(address: str, seconds_each_way: float) -> Iterator[str]:
    """The address of a proxy for `address`. It delays bytes, but does not limit their rate."""
    host, _, port = address.rpartition(":")

    def accept() -> None:
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection((host, int(port)))
                for source, target in (near, far), (far, near):
                    Thread(target=_relay, args=(source, target, seconds_each_way)).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def _relay(source: socket.socket, target: socket.socket, seconds: float) -> None:
    under_way = SimpleQueue[tuple[float, bytes] | None]()

    def deliver() -> None:
        with suppress(OSError):
            for due, data in iter(under_way.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    Thread(target=deliver).start()
    with suppress(OSError):
        while data := source.recv(2**20):
            under_way.put((time.monotonic() + seconds, data))
    under_way.put(None)

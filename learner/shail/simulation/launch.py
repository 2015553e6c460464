"""Reaching a simulator: the user's, or else one that shail starts for itself.

This imports nothing slow, so a caller can do its own imports while the server starts.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from shail.common.arguments import number, whole_number
from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError, SimulatorError, UnknownNameError

if TYPE_CHECKING:
    from shail_protocol.client import Client
    from shail_protocol.environment import Environment

MOST_WORKERS = 64
_PILOT_READER = "shail.simulation.piloting:read_pilots"


class Launch:
    """With no address, this starts `workers` servers for the named environments, on loopback.

    Each exits when our end of its standard input closes, so it never outlives us.
    `parcel` is the one named environment itself, from `sending.parcel_of`.
    """

    def __init__(
        self,
        names: Sequence[str],
        address: str | None = None,
        timeout: float = REPLY_SECONDS,
        options: Mapping[str, object] | None = None,
        workers: int = 1,
        parcel: bytes = b"",
    ) -> None:
        workers = whole_number("workers", workers, 1, MOST_WORKERS)
        timeout = number("timeout", timeout, 0.001, 10**7)
        self._address, self._timeout = address or os.environ.get("SHAIL_SIMULATOR"), timeout
        if parcel:
            self._address = None
        self._exits = ExitStack()
        self._workers = workers
        self._children: list[subprocess.Popen[bytes]] = []
        if not self._address:
            texts = json.dumps({key: str(value) for key, value in (options or {}).items()})
            arguments = [_PILOT_READER, texts, str(len(parcel)), *names]
            self._children = [self._start_child(arguments) for _ in range(workers)]
            for child in self._children if parcel else ():
                assert child.stdin
                with suppress(BrokenPipeError):  # It has died, and its silence will say so.
                    child.stdin.write(parcel)
                    child.stdin.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._exits.close()

    @cached_property
    def client(self) -> Client:
        from shail_protocol.client import Client

        address = self._address or ",".join(map(_wait_for_address, self._children))
        if len(self._children) > 1:
            address = f"ipv4:{address}"  # gRPC's way to list several servers.
        client = Client(address, self._timeout, self._workers, private=not self._address)
        self._exits.callback(client.close)
        return client

    def describe(self, name: str, options: Mapping[str, str]) -> Environment:
        found = {
            environment.name: environment for environment in self.client.describe(name, options)
        }
        if name not in found:
            raise UnknownNameError.among("environment", name, found)
        known = [option.name for option in found[name].options]
        for key in options.keys() - known:
            raise UnknownNameError.among("option", key, known)
        return found[name]

    def _start_child(self, arguments: list[str]) -> subprocess.Popen[bytes]:
        # -P keeps the user's folder from shadowing a library. In a session of its own the
        # server misses Ctrl-C, which is the learner's to handle.
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "shail_simulator", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._exits.enter_context(child)
        self._exits.callback(child.kill)
        return child


def _wait_for_address(child: subprocess.Popen[bytes]) -> str:
    assert child.stdout
    handshake = json.loads(child.stdout.readline() or "{}")
    if "error" in handshake:
        raise ShailError(handshake["error"])
    if "address" not in handshake:
        raise SimulatorError("The simulator died as it started. Run `shail serve` to see why.")
    return str(handshake["address"])

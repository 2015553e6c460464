"""Reaching a simulator: the user's, or else one that shail starts for itself.

This imports nothing slow, so a caller can do its own imports while the server starts.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Self

from shail_protocol import REPLY_SECONDS
from shail_protocol.errors import ShailError, SimulatorError, UnknownNameError

if TYPE_CHECKING:
    from shail_protocol.client import Client
    from shail_protocol.environment import Environment


class Launch:
    """With no address, this starts a server for the named environments on a free loopback port.

    That server exits when our end of its standard input closes, so it never outlives us.
    """

    def __init__(
        self,
        names: Sequence[str],
        address: str | None = None,
        timeout: float = REPLY_SECONDS,
        options: Mapping[str, object] | None = None,
    ) -> None:
        if not 0 < timeout < 10**7:
            raise ShailError(f"The timeout is {timeout}. Give a positive number of seconds.")
        self._address, self._timeout = address or os.environ.get("SHAIL_SIMULATOR"), timeout
        self._exits = ExitStack()
        if not self._address:
            texts = {key: str(value) for key, value in (options or {}).items()}
            # -P keeps the user's folder from shadowing a library. In a session of its own the
            # server misses Ctrl-C, which is the learner's to handle.
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "shail_simulator", json.dumps(texts), *names],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            self._exits.enter_context(self._child)
            self._exits.callback(self._child.kill)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._exits.close()

    @cached_property
    def client(self) -> "Client":
        from shail_protocol.client import Client

        client = Client(self._address or self._wait_for_child(), self._timeout)
        self._exits.callback(client.close)
        return client

    def describe(self, name: str, options: Mapping[str, str]) -> "Environment":
        found = {
            environment.name: environment for environment in self.client.describe(name, options)
        }
        if name not in found:
            raise UnknownNameError.among("environment", name, found)
        known = [option.name for option in found[name].options]
        for key in options.keys() - known:
            raise UnknownNameError.among("option", key, known)
        return found[name]

    def _wait_for_child(self) -> str:
        assert self._child.stdout
        handshake = json.loads(self._child.stdout.read() or "{}")
        if "error" in handshake:
            raise ShailError(handshake["error"])
        if "address" not in handshake:
            raise SimulatorError("The simulator died as it started. Run `shail serve` to see why.")
        return str(handshake["address"])

"""How a client reaches an address: TLS, the token, and the replicas behind it."""

import ipaddress
import os
import socket
import ssl
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from shail_protocol.errors import ShailError

CONNECT_SECONDS = 5
"""How long a client waits for a server that is starting."""

_OPTIONS = {
    "grpc.enable_http_proxy": 0,
    "grpc.lb_policy_name": "round_robin",
    "grpc.service_config_disable_resolution": 1,
    # Notice a server soon after it comes back, even under another IP address.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # Despite its name, this is the time allowed for one attempt to connect.
    "grpc.min_reconnect_backoff_ms": 1000 * CONNECT_SECONDS,
}


@dataclass(frozen=True)
class Access:
    """What a client shows to a server, and whose certificates it trusts."""

    token: str = field(default="", repr=False)
    authority: bytes | None = None

    @classmethod
    def from_environment(cls) -> Access:
        path = os.environ.get("SHAIL_CA_FILE")
        return cls(read_token(), _read_authority(Path(path)) if path else None)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def uses_tls(self, address: str) -> bool:
        """A token never leaves this machine in clear."""
        return bool(self.authority or (self.token and not is_local(address)))

    def open_channel(self, address: str) -> grpc.Channel:
        options = list(_OPTIONS.items())
        if not self.uses_tls(address):
            return grpc.insecure_channel(address, options)
        return grpc.secure_channel(address, grpc.ssl_channel_credentials(self.authority), options)


def read_token() -> str:
    token = os.environ.get("SHAIL_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable() and len(token) <= 4096):
        raise ShailError(
            "SHAIL_TOKEN is not one line of at most 4096 ASCII characters. "
            "Make a token with `openssl rand -hex 32`."
        )
    return token


def is_local(address: str) -> bool:
    """Judged by the spelling alone, since what a name resolves to can change."""
    if address.startswith("unix:"):
        return True
    try:
        hosts = _hosts(address)
        return all(host == "localhost" or ipaddress.ip_address(host).is_loopback for host in hosts)
    except ValueError:
        return False


def count_replicas(address: str) -> int:
    """How many servers the address lists, or its name resolves to."""
    if address.startswith("unix"):
        return 1
    try:
        hosts = _hosts(address)
        if len(hosts) > 1:
            return len(hosts)
        found = socket.getaddrinfo(hosts[0], None, type=socket.SOCK_STREAM)
    except OSError, ValueError:
        return 1
    return max(Counter(family for family, *_ in set(found)).values())


def _hosts(address: str) -> list[str]:
    """Of HOST:PORT, or of gRPC's dns:///HOST:PORT and ipv4:IP:PORT,IP:PORT."""
    scheme, _, rest = address.partition(":")
    places = rest.split(",") if scheme in ("ipv4", "ipv6") else [address.removeprefix("dns:///")]
    urls = [urlsplit(f"//{place}") for place in places]
    if any(url.netloc != place or "@" in place for url, place in zip(urls, places, strict=True)):
        raise ValueError(address)
    return [url.hostname or "" if url.port else "" for url in urls]


def _read_authority(path: Path) -> bytes:
    try:
        ssl.create_default_context(cafile=path)
        return path.read_bytes()
    except OSError as error:
        raise ShailError(
            f"Cannot use SHAIL_CA_FILE, {path}: {error.strerror}. "
            "Name the PEM certificate of the simulator, or of the authority that signed it."
        ) from None

"""Who may use a server: its certificate, its token, and where it may listen without them."""

import hmac
import ipaddress
import socket
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from shail_protocol.channels import read_token
from shail_protocol.errors import ShailError
from shail_simulator.masking import Mask


@dataclass(frozen=True)
class Security:
    token: str = field(default="", repr=False)
    tls: grpc.ServerCredentials | None = None
    mask: Mask = field(default_factory=Mask)

    @classmethod
    def load(
        cls, certificate: Path | None, key: Path | None, secrets: Iterable[str] = ()
    ) -> Security:
        """From these PEM files, if any, and the token in SHAIL_TOKEN, if that is set."""
        if certificate and key:
            return cls(read_token(), _read_credentials(certificate, key), Mask(secrets))
        if certificate or key:
            raise ShailError("TLS needs a certificate and its key. Give --tls-cert and --tls-key.")
        return cls(read_token(), None, Mask(secrets))

    def admits(self, context: grpc.ServicerContext) -> bool:
        if not self.token:
            return True
        shown = dict(context.invocation_metadata()).get("authorization", "")
        return hmac.compare_digest(str(shown).encode(), f"Bearer {self.token}".encode())

    def require_enough_for(self, ip: str) -> None:
        """Refuse to listen beyond loopback without both TLS and a token."""
        needs = {"TLS (--tls-cert and --tls-key)": self.tls, "a token (SHAIL_TOKEN)": self.token}
        missing = [what for what, given in needs.items() if not given]
        if missing and not ipaddress.ip_address(ip).is_loopback:
            raise ShailError(
                f"Other machines can reach {ip}, so the simulator needs {' and '.join(missing)}. "
                "Or keep the default host, or pass --insecure on a network that you trust."
            )


def resolve(host: str) -> str:
    """One IP address. Given `localhost`, gRPC would listen on ::1 beside a taken 127.0.0.1."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None)
    except OSError, UnicodeError:
        raise ShailError(f"{host!r} is no host name or address. Try 127.0.0.1.") from None
    return str(min(found, key=lambda entry: entry[0] != socket.AF_INET)[-1][0])


def _read_credentials(certificate: Path, key: Path) -> grpc.ServerCredentials:
    try:
        # gRPC would report a wrong file as a taken port.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        return grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
    except OSError as error:
        raise ShailError(
            f"Cannot use {certificate} and {key} for TLS: {error.strerror}. "
            "Give a PEM certificate, and its PEM key with no password."
        ) from None

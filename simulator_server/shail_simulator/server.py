"""Put the service on a port, with health checking and reflection."""

import ipaddress
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import grpc
import numpy as np
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shail_protocol import simulator_pb2 as pb
from shail_protocol.episodes import Episodes, LinearPolicies
from shail_protocol.errors import ShailError
from shail_protocol.simulator_pb2_grpc import add_SimulatorServicer_to_server
from shail_simulator.service import Service
from shail_simulator.world import Builder, World

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["Simulator"].full_name


class Running(NamedTuple):
    server: grpc.Server
    address: str


def start_server(
    builders: Mapping[str, Builder], host: str = "127.0.0.1", port: int = 0, insecure: bool = False
) -> Running:
    """Start serving. Port 0 takes a free one."""
    if not insecure and not _is_loopback(host):
        raise ShailError(
            f"Anyone who can reach {host} could use this simulator. "
            "Keep the default host, or pass --insecure to accept that."
        )
    service = Service(builders)
    # With so_reuseport, a second server would silently share a port that is taken.
    server = grpc.server(ThreadPoolExecutor(64), options=[("grpc.so_reuseport", 0)])
    add_SimulatorServicer_to_server(service, server)
    checks = health.HealthServicer()
    checks.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    for name in builders:
        _warm_up(service.world(name, {}))

    host = f"[{host}]" if ":" in host else host
    try:
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise ShailError(
            f"Cannot listen on {host}:{port}. Stop what is using port {port}, "
            "or choose another with --port."
        ) from None
    server.start()
    return Running(server, f"{host}:{port}")


def _warm_up(world: World) -> None:
    """Play one step, so that no client's deadline has to cover compilation."""
    environment = world.environment
    if not environment.rollout:
        return
    columns = ("features", *environment.signal_names)
    episodes = Episodes(environment.name, np.zeros(1, np.uint64), columns, horizon=1)
    weights = np.zeros((1, len(environment.actions), len(environment.features) + 1))
    for job in world.rollout_jobs(episodes, LinearPolicies(weights, np.zeros(1, np.int64)), False):
        job()


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):
        raise ShailError(f"{host!r} is no host name or address. Try 127.0.0.1.") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)

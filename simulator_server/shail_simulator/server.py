"""Put the service on a port, with health checking and reflection."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import NamedTuple

import grpc
import numpy as np
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from shail_protocol import simulator_pb2 as pb
from shail_protocol.episodes import Episodes, LinearPolicies
from shail_protocol.errors import ShailError
from shail_protocol.pilots import PilotReader
from shail_protocol.simulator_pb2_grpc import add_SimulatorServicer_to_server
from shail_simulator.allocator import reuse_freed_memory
from shail_simulator.gate import SPARE_THREADS, Gate
from shail_simulator.limits import Limits
from shail_simulator.security import Security, resolve
from shail_simulator.service import Service
from shail_simulator.world import Builder, RolloutWorld, World

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["Simulator"].full_name

_SWEEP_SECONDS = 0.5


class Running(NamedTuple):
    server: grpc.Server
    address: str


def start_server(
    builders: Mapping[str, Builder],
    host: str = "127.0.0.1",
    port: int = 0,
    insecure: bool = False,
    *,
    limits: Limits | None = None,
    security: Security | None = None,
    read_pilots: PilotReader | None = None,
) -> Running:
    """Start serving. Port 0 takes a free one."""
    limits, security, ip = limits or Limits(), security or Security(), resolve(host)
    if not insecure:
        security.require_enough_for(ip)
    reuse_freed_memory()
    service, gate = Service(builders, limits, read_pilots), Gate(limits, security)
    for name in builders:
        _warm_up(service.world(name, {}))

    threads = ThreadPoolExecutor(limits.max_streams + SPARE_THREADS, "call")
    server = grpc.server(threads, interceptors=[gate], options=list(_options(limits).items()))
    add_SimulatorServicer_to_server(service, server)
    checks = health.HealthServicer()
    checks.set(SERVICE_NAME, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [SERVICE_NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    address = _listen(server, ip, port, security.tls)
    server.start()
    Thread(target=_sweep, args=(server, gate), daemon=True).start()
    return Running(server, address)


def _options(limits: Limits) -> dict[str, int]:
    return {
        # Or else a second server would silently share a port that is taken.
        "grpc.so_reuseport": 0,
        # Up to here the gate refuses a request, and can name the flag. Beyond, gRPC does, unread.
        "grpc.max_receive_message_length": 2 * limits.max_message_bytes,
        # Pings find a client whose machine has vanished.
        "grpc.keepalive_time_ms": 30_000,
        "grpc.http2.ping_timeout_ms": 30_000,
        "grpc.http2.max_pings_without_data": 0,
        "grpc.max_connection_idle_ms": int(1000 * min(limits.max_idle_seconds + 60, 10**6)),
    }


def _listen(server: grpc.Server, ip: str, port: int, tls: grpc.ServerCredentials | None) -> str:
    host = f"[{ip}]" if ":" in ip else ip
    wanted = f"{host}:{port}"
    try:
        port = server.add_secure_port(wanted, tls) if tls else server.add_insecure_port(wanted)
    except RuntimeError:
        raise ShailError(
            f"Cannot listen on {wanted}. Stop what is using port {port}, "
            "or choose another with --port."
        ) from None
    return f"{host}:{port}"


def _sweep(server: grpc.Server, gate: Gate) -> None:
    while server.wait_for_termination(_SWEEP_SECONDS):  # True while it is still serving.
        gate.end_idle_calls()


def _warm_up(world: World) -> None:
    """Play one step, so that no client's deadline has to cover compilation."""
    environment = world.environment
    if getattr(world, "serial", False) or not isinstance(world, RolloutWorld):
        return
    columns = ("features", *environment.signal_names)
    episodes = Episodes(environment.name, np.zeros(1, np.uint64), columns, horizon=1)
    weights = np.zeros((1, environment.action_space.width, len(environment.features) + 1))
    for job in world.rollout_jobs(episodes, LinearPolicies(weights, np.zeros(1, np.int64)), False):
        job()

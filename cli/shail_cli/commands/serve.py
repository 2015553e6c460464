import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shail_cli.options import EnvOptions, parse_pairs
from shail_protocol.errors import ShailError
from shail_simulator.limits import Limits

_GRACE_SECONDS = 2

log = logging.getLogger("shail.simulator")


def serve(
    envs: Annotated[
        list[str] | None,
        Argument(metavar="[ENV]...", help="What to host. By default the built-in domains."),
    ] = None,
    env_option: EnvOptions = None,
    host: Annotated[
        str, Option(help="The address to listen on. Beyond loopback it needs TLS and SHAIL_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 50051,
    tls_cert: Annotated[Path | None, Option(metavar="FILE", help="A PEM certificate.")] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its PEM key.")] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Listen beyond loopback without TLS or a token.")
    ] = False,
    max_message_bytes: Annotated[
        int, Option(min=1024, max=2**29, help="The largest request.")
    ] = Limits.max_message_bytes,
    max_batch: Annotated[
        int, Option(min=1, help="The most episodes in one reset or rollout.")
    ] = Limits.max_batch,
    max_call_steps: Annotated[
        int, Option(min=1, help="The most steps that one rollout may ask for.")
    ] = Limits.max_call_steps,
    max_streams: Annotated[
        int, Option(min=1, help="The most calls open at once.")
    ] = Limits.max_streams,
    max_idle_seconds: Annotated[
        int, Option(min=1, help="End a call whose client is silent for this long.")
    ] = int(Limits.max_idle_seconds),
    metrics_port: Annotated[
        int | None, Option(min=0, max=65535, help="Show Prometheus metrics on this port.")
    ] = None,
    metrics_host: Annotated[
        str, Option(help="The address for metrics, which have no TLS or token.")
    ] = "127.0.0.1",
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log every call.")] = False,
) -> None:
    """Host simulators over gRPC until stopped."""
    for stop in signal.SIGINT, signal.SIGTERM:  # A container's first process has no default.
        signal.signal(stop, lambda *_: sys.exit(0))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.DEBUG if verbose else logging.INFO)

    from shail_simulator.catalog import find_builders
    from shail_simulator.metrics import show_metrics
    from shail_simulator.security import Security
    from shail_simulator.server import start_server

    options = parse_pairs("--env-option", env_option)
    security = Security.load(tls_cert, tls_key, secrets=options.values())
    limits = Limits(max_message_bytes, max_batch, max_call_steps, max_streams, max_idle_seconds)
    try:
        builders = find_builders(envs or [], options)
        if metrics_port is not None:
            log.info("Metrics are at %s", show_metrics(metrics_host, metrics_port))
        server, address = start_server(
            builders, host, port, insecure, limits=limits, security=security
        )
    except ShailError as error:  # A service's standard error is its log.
        raise ShailError(security.mask(str(error))) from None
    try:
        tls, token = ("on" if given else "off" for given in (security.tls, security.token))
        log.info("Listening on %s with TLS %s, token %s, %s", address, tls, token, limits)
        print(f"Serving {', '.join(builders)} on {address}", flush=True)
        server.wait_for_termination()
    finally:
        log.info("Stopping. Open calls have %d s to finish.", _GRACE_SECONDS)
        server.stop(_GRACE_SECONDS).wait()

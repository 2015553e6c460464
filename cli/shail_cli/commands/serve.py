import logging
import signal
from typing import Annotated

from typer import Argument, Option

from shail_cli.options import EnvOptions, parse_pairs


def serve(
    envs: Annotated[
        list[str] | None,
        Argument(metavar="[ENV]...", help="What to host. By default the built-in domains."),
    ] = None,
    env_option: EnvOptions = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 50051,
    insecure: Annotated[
        bool, Option("--insecure", help="Let anyone who can reach --host use the simulator.")
    ] = False,
) -> None:
    """Host simulators over gRPC until stopped."""
    from shail_simulator.catalog import find_builders
    from shail_simulator.server import start_server

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    builders = find_builders(envs or [], parse_pairs("--env-option", env_option))
    server, address = start_server(builders, host, port, insecure)
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, lambda *_: server.stop(grace=2))
    print(f"Serving {', '.join(builders)} on {address}", flush=True)
    server.wait_for_termination()

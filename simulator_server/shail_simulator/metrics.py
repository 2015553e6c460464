"""What the servers of this process count, and the page that shows it to Prometheus."""

from prometheus_client import Counter, Gauge, Histogram, start_http_server

from shail_protocol.errors import ShailError

CALLS = Counter("shail_calls", "Calls that have ended.", ["method", "code"])
CALL_SECONDS = Histogram("shail_call_seconds", "How long calls were open.", ["method"])
OPEN_STREAMS = Gauge("shail_open_streams", "Open calls, which count against --max-streams.")
EPISODES = Counter("shail_episodes", "Episodes started.", ["environment"])
STEPS = Counter("shail_steps", "Steps simulated.", ["environment"])


def show_metrics(host: str, port: int) -> str:
    """Serve the page until the process ends, and return its URL."""
    try:
        server, _ = start_http_server(port, host)
    except (OSError, UnicodeError) as error:
        raise ShailError(
            f"Cannot show metrics on {host}:{port}: {error}. "
            "Choose another --metrics-host or --metrics-port."
        ) from None
    host = f"[{host}]" if ":" in host else host
    return f"http://{host}:{server.server_port}/metrics"

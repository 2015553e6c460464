"""The `shail` command and its peers' scripts as whole processes, with their time and memory."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

SHAIL = sys.executable, "-m", "shail_cli"
HERE = Path(__file__).resolve().parent
PEERS = HERE.parent / ".peers"


class Unavailable(Exception):
    """A peer is not installed, or its script failed."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident memory of the process and its descendants together."""

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def cost_of(*arguments: object, folder: Path | str = ".", **variables: str) -> Cost:
    """Run `shail` with these arguments and environment variables, and exit if it fails."""
    cost, finished = _run([*SHAIL, *arguments], folder, variables)
    if finished.returncode:
        sys.exit(f"shail {arguments[0]} failed.\n{finished.stderr}")
    return cost


def peer_python(environment: str) -> Path:
    if not (PEERS / environment / "ready").exists():
        raise Unavailable(f"not installed: see `make .peers/{environment}/ready`")
    return PEERS / environment / "bin" / "python"


def run_peer(
    environment: str, script: str, *arguments: object, **variables: str
) -> tuple[Cost, dict[str, Any]]:
    """The cost and the findings of a script in `peers/`."""
    command = peer_python(environment), "-m", f"peers.{script}", *arguments
    cost, finished = _run(command, HERE, variables)
    if finished.returncode:
        print(finished.stderr, file=sys.stderr)
        raise Unavailable(f"{script} failed")
    return cost, json.loads(finished.stdout.splitlines()[-1])


@contextmanager
def serving(*command: object) -> Iterator[tuple[str, psutil.Process]]:
    """Run a server whose first line ends with its address. Gives that, and its process."""
    words = list(map(str, command))
    with psutil.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            if not (line := server.stdout.readline()):
                sys.exit(f"This did not start. Run it to see why: {' '.join(words)}")
            yield line.split()[-1], server
        finally:
            server.terminate()


@contextmanager
def on_one_core() -> Iterator[None]:
    """Confine our threads, and the processes that they start meanwhile (Linux only)."""
    cores = os.sched_getaffinity(0)
    _move_threads({max(cores)})
    try:
        yield
    finally:
        _move_threads(cores)


def _move_threads(cores: set[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


def _run(
    command: Sequence[object], folder: Path | str, variables: Mapping[str, str]
) -> tuple[Cost, subprocess.CompletedProcess[str]]:
    words, pipe, peak = list(map(str, command)), subprocess.PIPE, 0
    started, environment = time.perf_counter(), {**os.environ, **variables}
    child = psutil.Popen(words, cwd=folder, env=environment, stdout=pipe, stderr=pipe, text=True)
    with ThreadPoolExecutor() as threads:
        output = threads.submit(child.communicate)
        while wait([output], timeout=0.1).not_done:
            with suppress(psutil.Error):
                family = child, *child.children(recursive=True)
                peak = max(peak, sum(process.memory_info().rss for process in family))
    cost = Cost(time.perf_counter() - started, peak / 1e6)
    return cost, subprocess.CompletedProcess(words, child.returncode, *output.result())

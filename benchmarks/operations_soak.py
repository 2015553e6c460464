"""Keep a server busy with good, refused and abandoned calls, and follow its memory (Linux only).

Every round makes a new connection. After each tenth of the time the clients pause, and the
server's own metrics are read. A leak makes the heap in use, or Python's objects, grow with the
calls. Resident memory that grows without them is only kept by the allocator, or by new threads.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import linregress

import shail
from shail.simulation.actors import SimulatedExpert
from shail_protocol.errors import SimulatorError
from tables import print_header, print_row

ENVIRONMENTS = "driving", "cartpole", "handwriting"
SERVER = Path(__file__).with_name("probed_server.py")
SLICES = 10
FIGURES = {
    "Calls": ("shail_calls_total", 1),
    "Resident KiB": ("process_resident_memory_bytes", 1024),
    "Heap in use, KiB": ("heap_bytes", 1024),
    "Python objects": ("python_blocks", 1),
    "Open files": ("process_open_fds", 1),
    "Open streams": ("shail_open_streams", 1),
}


def keep_busy(address: str, deadline: float, name: str) -> None:
    rounds = count()
    while time.monotonic() < deadline:
        with shail.connect(name, address) as sim:
            seeds = np.arange(2000, dtype=np.uint64) + np.uint64(next(rounds) << 32)
            episodes = sim.episodes(seeds, ["features"])
            expert = SimulatedExpert(sim.environment.experts[0].name)
            list(sim.roll_out(episodes[:100], expert))
            next(sim.roll_out(episodes, expert))  # Abandoned after one chunk.
            with sim.play() as stream:  # Abandoned with episodes running.
                stream.reset(episodes[:256])
                stream.step(np.zeros(256, np.int64))
            with suppress(SimulatorError), sim.play() as stream:
                stream.reset(episodes[:1])
                stream.step(np.array([99]))


def read_metric(url: str, name: str) -> float:
    with build_opener(ProxyHandler({})).open(url) as page:
        families = text_string_to_metric_families(page.read().decode())
        return sum(s.value for family in families for s in family.samples if s.name == name)


def soak(address: str, url: str, seconds: float) -> None:
    print_header("Tenth", *FIGURES)
    rows = []
    for tenth in range(1, SLICES + 1):
        deadline = time.monotonic() + seconds / SLICES
        with ThreadPoolExecutor() as threads:
            list(threads.map(partial(keep_busy, address, deadline), ENVIRONMENTS))
        time.sleep(0.5)  # Abandoned calls end.
        rows.append([read_metric(url, name) / unit for name, unit in FIGURES.values()])
        print_row(tenth, *(f"{value:,.0f}" for value in rows[-1]))
    calls, *others = np.transpose(rows[SLICES // 2 - 1 :])
    print("\nGrowth for every 1,000 calls, over the second half:")
    for name, values in list(zip(list(FIGURES)[1:], others, strict=True))[:3]:
        line = linregress(calls / 1000, values)
        print(f"  {name}: {line.slope:+,.1f}, with a standard error of {line.stderr:,.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    command = [sys.executable, str(SERVER), "--port", "0", "--metrics-port", "0"]
    pipe = subprocess.PIPE
    with (
        ThreadPoolExecutor() as threads,
        subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as server,
    ):
        assert server.stdout
        assert server.stderr
        try:
            url = server.stderr.readline().split()[-1]
            threads.submit(all, server.stderr)  # A full pipe would stop the server at its log.
            soak(server.stdout.readline().split()[-1], url, seconds)
        finally:
            server.terminate()
            server.wait()


if __name__ == "__main__":
    main()

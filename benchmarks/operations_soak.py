"""Keep a server busy with good, refused and abandoned calls, and follow its memory (Linux only).

Every round makes a new connection. The figures come from the server's own metrics.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from statistics import median
from urllib.request import ProxyHandler, build_opener

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import shail
from shail.actors import SimulatedExpert
from shail_protocol.errors import SimulatorError

ENVIRONMENTS = "driving", "cartpole", "handwriting"
SLICES = 10


def keep_busy(address: str, name: str, deadline: float) -> None:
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
    deadline, memory = time.monotonic() + seconds, []
    with ThreadPoolExecutor() as threads:
        clients = [threads.submit(keep_busy, address, name, deadline) for name in ENVIRONMENTS]
        while time.monotonic() < deadline:
            memory.append(read_metric(url, "process_resident_memory_bytes") / 2**20)
            time.sleep(min(seconds / 100, 1))
        for client in clients:
            client.result()
    time.sleep(1)
    medians = [median(part) for part in np.array_split(memory, SLICES)]
    print("Median resident MiB in each tenth:", *(f"{value:.0f}" for value in medians))
    print(f"Growth from the second tenth to the last: {medians[-1] - medians[1]:+.1f} MiB")
    for name in "shail_calls_total", "shail_steps_total", "shail_open_streams", "process_open_fds":
        print(f"{name} at the end: {read_metric(url, name):,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    seconds = parser.parse_args().seconds
    command = [sys.executable, "-m", "shail_cli", "serve", "--port", "0", "--metrics-port", "0"]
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

"""Servers for tests of the link: in this process with faults on demand, or as real processes."""

import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

import grpc
import msgspec
import numpy as np
import pytest

from shail_protocol import messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.episodes import Episodes
from shail_protocol.simulator_pb2_grpc import SimulatorStub
from shail_simulator.catalog import find_builders
from shail_simulator.limits import Limits
from shail_simulator.server import start_server

SHAIL = sys.executable, "-m", "shail_cli"
BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


class Watched:
    """Cart-pole, counting what is done with it and calling `hook` before each step and job."""

    def __init__(self, hook=lambda count: None, **changes):
        self.world, self.hook = find_builders(["cartpole"], {})["cartpole"]({}), lambda count: None
        self.environment = msgspec.structs.replace(self.world.environment, **changes)
        self.row_bytes, self.counts, self._later = self.world.row_bytes, Counter(), hook

    def arm(self):
        """Start afresh, after the server's warm-up."""
        self.hook, self.counts = self._later, Counter()

    def work(self, function, *arguments):
        self.counts["work"] += 1
        self.hook(self.counts["work"])
        return function(*arguments)

    def batch(self):
        self.counts["open"] += 1
        batch = self.world.batch()
        step = batch.step
        batch.step = lambda actions: self.work(step, actions)
        batch.close = lambda: self.counts.subtract(["open"])
        return batch

    def rollout_jobs(self, *arguments):
        for job in self.world.rollout_jobs(*arguments):
            yield lambda job=job: self.work(job)


@contextmanager
def serving(world=None, port=0, security=None, **limits):
    world = world or Watched()
    builders = {"cartpole": lambda options: world}
    running = start_server(builders, port=port, limits=Limits(**limits), security=security)
    world.arm()
    try:
        yield running
    finally:
        running.server.stop(0).wait()


@contextmanager
def process(*command, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), **pipes, **settings) as child:
        try:
            yield child
        finally:
            child.kill()


def address_of(server):
    line = server.stdout.readline()
    assert line.startswith("Serving"), server.stderr.read()
    return line.split()[-1]


def port_of(address):
    return int(address.rpartition(":")[2])


@contextmanager
def closed_port():
    """An address of our own at which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def stub_for(address):
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        stub = SimulatorStub(channel)
        stub.channel = channel
        yield stub


def wanted(count=1, columns=("features",), environment="cartpole", **fields):
    seeds = np.arange(count, dtype=np.uint64)
    return messages.write_episodes(Episodes(environment, seeds, columns, **fields))


@contextmanager
def open_stream(stub):
    """A `Play` call that has been reset, and then waits."""
    requests = SimpleQueue()
    call = stub.Play(iter(requests.get, None), timeout=60)
    try:
        requests.put(pb.PlayRequest(reset=wanted()))
        next(call)
        yield call, requests
    finally:
        call.cancel()
        requests.put(None)


def refusal(call):
    """The name of the status with which `call()` fails, and its text."""
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code().name, caught.value.details()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)

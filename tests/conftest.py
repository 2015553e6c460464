"""What the tests share: a real server of the domains, two trained runs, and the command."""

import gc
import os
import signal
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import commands
import shail
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
for variable in "SHAIL_SIMULATOR", "SHAIL_TOKEN", "SHAIL_CA_FILE":
    os.environ.pop(variable, None)
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".compiled_cache")  # For JAX.
# The tests run two at a time, and their fits are small.
threadpool_limits(1)
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# Commands freeze what they import, which Hypothesis would then take for garbage.
gc.freeze = lambda: None
# A background job ignores Ctrl-C, and so would the commands that the tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def address():
    running = start_server(find_builders([], {}))
    yield running.address
    running.server.stop(0).wait()


def _connected(name):
    @pytest.fixture(scope="session", name=name)
    def fixture(address):
        with shail.connect(name, address) as sim:
            yield sim

    return fixture


_driving, _cartpole, _handwriting = map(_connected, ("driving", "cartpole", "handwriting"))


@pytest.fixture(scope="session")
def driving_run(driving):
    return shail.train(driving, driving.demonstrate(100), eval_episodes=200)


@pytest.fixture(scope="session")
def cartpole_run(cartpole):
    return shail.train(cartpole, cartpole.demonstrate(25), eval_episodes=200)


@pytest.fixture
def cli(tmp_path):
    """Run the `shail` command in an empty folder. It shares this process, which saves seconds."""
    return partial(commands.in_this_process, tmp_path)


@pytest.fixture
def cli_process(tmp_path):
    """Like `cli`, for when a process of its own is the point."""
    return partial(commands.in_own_process, tmp_path)

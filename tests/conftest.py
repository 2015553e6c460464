"""One real server, on a free loopback port, for all the tests that only need the domains."""

import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import shail
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
for variable in "SHAIL_SIMULATOR", "SHAIL_TOKEN", "SHAIL_CA_FILE":
    os.environ.pop(variable, None)
threadpool_limits(1)  # The tests run two at a time, and their fits are small.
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
    """Run the `shail` command as its own process, in an empty folder."""

    def run(*arguments, fails=False, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "shail_cli", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run

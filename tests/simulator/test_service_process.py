"""`shail serve`, and the learner's own server, as real processes."""

import os
import re
import runpy
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

import shail
import shail_simulator
from serving import BENCHMARKS, SHAIL, address_of, eventually, port_of, process
from shail_protocol.errors import ShailError, SimulatorError


def test_a_server_from_start_to_sigterm(cli_process, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    read_metric = runpy.run_path(str(BENCHMARKS / "operations_soak.py"))["read_metric"]
    command = *SHAIL, "serve", "cartpole", "--port", 0, "--metrics-port", 0
    with process(*command) as server:
        url, address = server.stderr.readline().split()[-1], address_of(server)
        assert address.startswith("127.0.0.1:")
        with shail.connect("cartpole", address) as sim:
            sim.demonstrate(300)
            for host in "127.0.0.1", "localhost":
                flags = "--host", host, "--port", port_of(address)
                second = cli_process("serve", "gym:CartPole-v1", *flags, fails=True)
                assert f"port {port_of(address)}" in second.stderr
            sim.demonstrate(40, lambda features, legal: (features[:, 2:].sum(axis=1) > 0) * 1)
        with pytest.raises(SimulatorError):
            shail.connect("forged\nline", address)
        assert read_metric(url, "shail_steps_total") == 340
        assert read_metric(url, "shail_episodes_total") == 2
        eventually(lambda: read_metric(url, "shail_calls_total") == 4)
        assert read_metric(url, "shail_open_streams") == 0
        server.terminate()
        log = server.stderr.read()
        assert server.wait() == 0
    assert re.search("Listening.*max_streams=128.*Described.*NOT_FOUND.*Stopping", log, re.S)
    assert all(" INFO " in line for line in log.splitlines())


def test_a_read_only_install_with_no_home_serves_without_learning_libraries(tmp_path):
    """A file in the place of each cache folder stops even root from writing there."""
    package, home = tmp_path / "shail_simulator", tmp_path / "home"
    source = Path(shail_simulator.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in home, *(path.with_name("__pycache__") for path in package.rglob("__init__.py")):
        blocked.touch()
    for library in "sklearn", "pygame":
        (tmp_path / f"{library}.py").write_text("raise SystemExit('A server must not load this.')")
    before = set(tmp_path.rglob("*"))
    settings = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": "", "NUMBA_OPT": "0"}
    settings |= {"HOME": str(home), "XDG_CACHE_HOME": str(home), "NUMBA_DEBUG_CACHE": "1"}
    with (
        process(*SHAIL, "serve", "cartpole", "--port", 0, env=os.environ | settings) as server,
        shail.connect("cartpole", address_of(server)) as sim,
    ):
        assert len(sim.demonstrate(50)) == 50
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("moment", ["", "launch.client.describe()"], ids=["starting", "serving"])
def test_no_child_outlives_a_killed_learner(moment):
    script = f"""
from shail.simulation.launch import Launch
launch = Launch(["cartpole"], workers=2)
{moment}
print(flush=True)
import time; time.sleep(60)"""
    with process(sys.executable, "-c", script) as learner:
        learner.stdout.readline()
        children = psutil.Process(learner.pid).children()
        assert len(children) == 2
        learner.send_signal(signal.SIGKILL)
        assert learner.stderr.read() == ""  # The children hold this pipe for as long as they live.


@pytest.mark.parametrize("workers", [0, 65])
def test_a_senseless_number_of_workers_is_refused(workers):
    with pytest.raises(ShailError, match="1 to 64"):
        shail.connect("cartpole", workers=workers)

"""A simulator that dies, comes back or freezes; a learner that is killed; a disk that is full."""

import json
import resource
import signal
import sys
import time
from contextlib import ExitStack
from threading import Event

import numpy as np
import pytest

import shail
from serving import SHAIL, Watched, address_of, port_of, process, serving
from shail.runs.interrupts import Unfinished
from shail.simulation.actors import SimulatedExpert
from shail_protocol.episodes import Rollouts
from shail_protocol.errors import ShailError, SimulatorError
from shail_protocol.retries import Patience, SimulatorLost


class Restarting(ExitStack):
    """A server that drops its calls at the given counts of work, and comes back on its port."""

    def __init__(self, counts, rollout):
        super().__init__()
        self.counts, self.rollout = list(counts), rollout
        self.server, self.address = self._start(0)

    def _start(self, port):
        world = Watched(self._maybe_restart, rollout=self.rollout)
        return self.enter_context(serving(world, port))

    def _maybe_restart(self, count):
        if self.counts and count == self.counts[0]:
            del self.counts[0]
            self.server.stop(0).wait(0.2)
            self.server, _ = self._start(port_of(self.address))


@pytest.mark.parametrize(("rollout", "counts"), [(True, [2, 1]), (False, [8, 3, 12])])
def test_restarts_change_neither_the_policy_nor_the_steps(cartpole, rollout, counts):
    demos = cartpole.demonstrate(10)
    settings = {"max_steps": 1500, "updates_per_step": 0, "eval_episodes": 0}
    with (
        Restarting(counts, rollout) as served,
        shail.connect("cartpole", served.address, horizon=40) as sim,
    ):
        broken = shail.train(sim, demos, **settings)
        assert not served.counts
        unbroken = shail.train(sim, demos, **settings)
    np.testing.assert_array_equal(broken.policy.weights, unbroken.policy.weights)
    assert broken.summary.simulator_steps == unbroken.summary.simulator_steps


def test_a_rollout_resumes_after_kill_9_with_each_episode_once(cartpole):
    episodes = cartpole.episodes(np.arange(3000, dtype=np.uint64), ["features"])
    expert, ticks = SimulatedExpert("e1"), []
    with process(*SHAIL, "serve", "cartpole", "--port", 0) as first:
        address = address_of(first)
        with shail.connect("cartpole", address) as sim:
            chunks = sim.roll_out(episodes, expert, tick=ticks.append)
            head = next(chunks)
            first.kill()
            first.wait()
            with process(*SHAIL, "serve", "cartpole", "--port", port_of(address)) as second:
                found = Rollouts.join([head, *chunks])
                assert address_of(second) == address
    unbroken = Rollouts.join(list(cartpole.roll_out(episodes, expert)))
    assert np.array_equal(found.columns["features"], unbroken.columns["features"])
    assert sum(ticks) == unbroken.steps


def test_a_simulator_that_always_dies_at_one_step_is_given_up_on():
    with (
        Restarting([3] * 1000, rollout=False) as served,
        shail.connect("cartpole", served.address, timeout=1) as sim,
    ):
        with pytest.raises(SimulatorError, match="went away during step 3"):
            sim.demonstrate(10)
        served.counts.clear()


def test_progress_renews_patience():
    patience = Patience(0.04)
    for _ in range(3):
        patience.renew()
        with patience.attempt():
            raise SimulatorLost("first", "")
    with pytest.raises(SimulatorLost, match="first"), patience.attempt():
        raise SimulatorLost("second", "")


@pytest.mark.parametrize(
    ("fault", "code", "stopped_by", "words"),
    [
        ("freeze", 1, "simulator_error", "gave no answer to step 3 in 1 s"),
        ("exit", 1, "simulator_error", "went away during step 3"),
        ("ctrl-c", 130, "interrupt", None),
    ],
)
def test_a_fault_in_mid_episode_leaves_a_saved_run(
    cartpole, tmp_path, fault, code, stopped_by, words
):
    cartpole.demonstrate(25).save(tmp_path / "demos.csv", cartpole.environment)
    reached, released = Event(), Event()

    def stall(count):
        if count == 3:
            reached.set()
            released.wait(60)

    with serving(Watched(stall, rollout=False)) as (server, address), ExitStack() as held:
        held.callback(released.set)
        flags = "--demos", "demos.csv", "--simulator", address, "--timeout", 1 if words else 50
        with process(*SHAIL, "train", "cartpole", *flags, "-o", "run", cwd=tmp_path) as learner:
            assert reached.wait(60)
            if fault == "exit":
                server.stop(0)
            elif fault == "ctrl-c":
                learner.send_signal(signal.SIGINT)
            _, errors = learner.communicate(timeout=40)
    assert learner.returncode == code
    assert "Traceback" not in errors
    assert not words or f"{address} {words}" in errors
    summary = shail.load_run(tmp_path / "run").summary
    assert (summary.stopped_by, summary.feasible) == (stopped_by, True)


def test_a_frozen_process_ends_in_an_unfinished_run(cartpole):
    with process(*SHAIL, "serve", "cartpole", "--port", 0) as server:
        address = address_of(server)
        with shail.connect("cartpole", address, timeout=1) as sim:
            server.send_signal(signal.SIGSTOP)
            with pytest.raises(Unfinished, match=f"{address} gave no answer") as caught:
                shail.train(sim, cartpole.demonstrate(25))
    assert caught.value.run.summary.feasible


KILLED_WHILE_SAVING = """
import itertools, json, os, pathlib, shutil, sys, shail
run, outcomes = shail.load_run("first"), []
run.summary.seconds = 999
run.save("second")  # Whatever saving imports or compiles is then done with.
for moment in itertools.count():
    place = pathlib.Path(str(moment), "run")
    shutil.copytree("first", place)
    if not (pid := os.fork()):
        events = itertools.count()
        is_due = lambda name: name.startswith(("open", "os.")) and next(events) == moment
        sys.addaudithook(lambda name, _: is_due(name) and os.kill(os.getpid(), 9))
        run.save(place, force=True)
        os._exit(0)
    killed = os.waitpid(pid, 0)[1]
    left = place if place.exists() else next(place.parent.glob(".*.old"))
    outcomes.append(shail.load_run(left).summary.seconds == 999)
    if not killed:
        break
print(json.dumps(outcomes))
"""


def test_kill_9_before_any_file_operation_of_a_save_leaves_a_whole_run(cartpole, tmp_path):
    with shail.connect("cartpole", cartpole.client.address, horizon=20) as sim:
        run = shail.train(sim, sim.demonstrate(5), max_steps=60, eval_episodes=2)
    run.save(tmp_path / "first")
    with process(sys.executable, "-c", KILLED_WHILE_SAVING, cwd=tmp_path) as saver:
        printed, errors = saver.communicate(timeout=100)
    assert saver.returncode == 0, errors
    replaced = json.loads(printed)
    assert replaced == sorted(replaced)
    assert replaced.count(False) > 6
    assert replaced[-1]


def test_a_disk_with_no_room_spoils_no_earlier_run(cartpole_run, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    cartpole_run.save(tmp_path / "run")
    before, usual = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, usual[1]))
    try:
        with pytest.raises(ShailError, match=r"Cannot write .*run: File too large"):
            cartpole_run.save(tmp_path / "run", force=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents() == before


def test_a_learner_that_was_suspended_does_not_blame_the_simulator():
    reached, released = Event(), Event()
    world = Watched(lambda count: (reached.set(), released.wait(60)))
    script = "import shail, sys; shail.connect('cartpole', sys.argv[1], timeout=2).demonstrate(5)"
    with serving(world) as (_, address), process(sys.executable, "-c", script, address) as learner:
        assert reached.wait(60)
        learner.send_signal(signal.SIGSTOP)
        time.sleep(2.2)
        learner.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        released.set()
        assert learner.wait(60) == 0, learner.stderr.read()

"""The learner's end of the link: addresses, sizes, slow replies, workers and replicas."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from threading import Barrier, Event

import grpc
import numpy as np
import psutil
import pytest

import shail
from serving import Watched, closed_port, port_of, serving
from shail.simulation.actors import SimulatedExpert
from shail_protocol import messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.channels import count_replicas
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Report, Rollouts
from shail_protocol.errors import SimulatorError
from shail_protocol.simulator_pb2_grpc import SimulatorServicer, add_SimulatorServicer_to_server

HORIZON = 40
ONE = np.zeros(1, np.uint64)


@pytest.fixture
def cartpole(address):
    with shail.connect("cartpole", address, horizon=HORIZON) as sim:
        yield sim


def outcome(sim, **settings):
    light = {"policy": "linear", "updates_per_step": 0, "max_steps": 1200, "eval_episodes": 0}
    run = shail.train(sim, sim.demonstrate(10), **light, **settings)
    return run.policy.weights.tolist(), run.summary.simulator_steps


@contextmanager
def mock_with_a_frame_of(size):
    class Mock(SimulatorServicer):
        def Describe(self, request, context):
            shape = {"features": (Feature("x"),), "actions": ("a", "b"), "extras": ("frame",)}
            environment = Environment("mock", horizon=1, max_batch=1, **shape)
            described = [messages.write_environment(environment)]
            return pb.DescribeReply(protocol_version=1, environments=described)

        def Play(self, requests, context):
            for _ in requests:
                frame = np.zeros((1, size), np.uint8)
                yield messages.write_report(Report({"frame": frame}, np.zeros(1, np.uint8)))

    server = grpc.server(ThreadPoolExecutor(2))
    add_SimulatorServicer_to_server(Mock(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with shail.connect("mock", f"127.0.0.1:{port}") as sim, sim.play() as stream:
            yield lambda: stream.reset(sim.episodes(ONE, ["frame"])).columns["frame"]
    finally:
        server.stop(0).wait()


def test_replies_on_either_side_of_the_size_limit():
    with mock_with_a_frame_of(2**22 - 100) as frame:
        assert frame().size == 2**22 - 100
    explained = r"41943\d\d vs\. 4194304.*max_batch"
    with mock_with_a_frame_of(2**22) as frame, pytest.raises(SimulatorError, match=explained):
        frame()


def test_an_address_where_nothing_listens():
    with closed_port() as address, pytest.raises(SimulatorError, match=f"{address}.*shail serve"):
        shail.connect("cartpole", address, timeout=0.3)


def test_a_learner_waits_for_a_server_that_is_starting(cartpole):
    with ThreadPoolExecutor() as threads:
        with closed_port() as address:
            connecting = threads.submit(shail.connect, "cartpole", address, horizon=HORIZON)
            time.sleep(0.3)
        with serving(port=port_of(address)), connecting.result() as sim:
            assert sim.environment == cartpole.environment


def test_a_proxy_in_the_environment_is_ignored(address, monkeypatch):
    with closed_port() as proxy:
        monkeypatch.setenv("http_proxy", f"http://{proxy}")
        with shail.connect("cartpole", address) as sim:
            assert len(sim.demonstrate(5)) == 5


def test_the_timeout_is_for_one_reply_and_not_for_a_stream(cartpole):
    world = Watched(lambda count: time.sleep(0.1), rollout=False)
    with serving(world) as (_, address), shail.connect("cartpole", address, timeout=1) as sim:
        assert len(sim.demonstrate(13)) == 13


@pytest.mark.parametrize("declared", [0.1, np.nan])
def test_a_batch_of_steps_that_are_declared_slow_gets_time_for_each(cartpole, declared):
    world = Watched(lambda count: time.sleep(1.5))
    world.seconds_a_step, seeds = declared, np.arange(32, dtype=np.uint64)
    with (
        serving(world) as (_, address),
        shail.connect("cartpole", address, timeout=1) as sim,
        sim.play() as stream,
        nullcontext() if declared > 0 else pytest.raises(SimulatorError, match="no answer"),
    ):
        stream.reset(sim.episodes(seeds, []))
        assert len(stream.step(np.zeros(32, int)).endings) == 32


@pytest.mark.parametrize("rollout", [True, False])
def test_max_seconds_holds_while_a_reply_is_awaited(cartpole, rollout):
    released = Event()
    world = Watched(lambda count: released.wait(60), rollout=rollout)
    with serving(world) as (_, address), shail.connect("cartpole", address) as sim:
        try:
            run = shail.train(sim, cartpole.demonstrate(25), policy="linear", max_seconds=0.5)
        finally:
            released.set()
    assert run.summary.stopped_by == "max_seconds"
    assert run.summary.feasible


@pytest.mark.parametrize("rollout", [True, False])
def test_replicas_work_at_the_same_time_and_change_no_episode(cartpole, rollout):
    together = Barrier(3)
    meet = Event()

    def wait_for_the_others(count):
        if meet.is_set():
            together.wait(30)
            meet.clear()

    worlds = [Watched(wait_for_the_others, rollout=rollout) for _ in range(3)]
    with ExitStack() as held:
        addresses = [held.enter_context(serving(world)).address for world in worlds]
        listed = "ipv4:" + ",".join(addresses)
        sim = held.enter_context(shail.connect("cartpole", listed, horizon=HORIZON))
        episodes = sim.episodes(np.arange(8, dtype=np.uint64), ["features"])
        while not all(world.counts["work"] for world in worlds):  # Until all are connected.
            sim.demonstrate(1)
        meet.set()
        found = Rollouts.join(list(sim.roll_out(episodes, SimulatedExpert("e1"))))
        assert outcome(sim) == outcome(cartpole)
    (alone,) = cartpole.roll_out(episodes, SimulatedExpert("e1"))
    np.testing.assert_array_equal(found.columns["features"], alone.columns["features"])


def test_the_replicas_behind_a_name_are_counted(monkeypatch):
    found = [(socket.AF_INET, 1, 6, "", (f"127.0.0.{n}", 0)) for n in (1, 2, 3, 3)]
    found.append((socket.AF_INET6, 1, 6, "", ("::1", 0, 0, 0)))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    assert count_replicas("simulator:50051") == 3


def test_workers_give_the_policy_that_one_server_gives_even_when_one_dies(cartpole):
    others = set(psutil.Process().children())
    with shail.connect("cartpole", horizon=HORIZON, workers=2) as sim:
        workers = set(psutil.Process().children()) - others
        assert len(workers) == 2
        for features in "linear", "poly2":
            assert outcome(sim, features=features) == outcome(cartpole, features=features)
        next(iter(workers)).kill()
        assert outcome(sim) == outcome(cartpole)
    assert not any(worker.is_running() for worker in workers)


def test_learners_at_once_get_what_they_get_alone(address):
    def learn(seed):
        with shail.connect("cartpole", address) as sim:
            return sim.demonstrate(2000, seed=seed).features.tolist()

    with ThreadPoolExecutor(32) as threads:
        assert list(threads.map(learn, range(32))) == list(map(learn, range(32)))

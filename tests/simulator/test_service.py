"""What the service answers to good, malformed and excessive requests."""

import logging
import runpy
from contextlib import ExitStack
from itertools import pairwise
from queue import SimpleQueue
from threading import Event

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import shail
from serving import (
    BENCHMARKS,
    Watched,
    eventually,
    open_stream,
    refusal,
    serving,
    stub_for,
    wanted,
)
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack, unpack
from shail_protocol.errors import SimulatorError, UserCodeError

RESET = pb.PlayRequest(reset=wanted(2))


@pytest.fixture
def stub(address):
    with stub_for(address) as stub:
        yield stub


def step(*actions):
    return pb.PlayRequest(actions=pack(np.array(actions)))


def reset(**fields):
    return pb.PlayRequest(reset=wanted(**fields))


def expert_rollout(count):
    return pb.RolloutRequest(episodes=wanted(count, expert="e1"))


def is_healthy(stub, service=""):
    reply = HealthStub(stub.channel).Check(HealthCheckRequest(service=service), timeout=30)
    return reply.status == HealthCheckResponse.SERVING


@pytest.mark.parametrize(
    ("requests", "code", "words"),
    [
        ([reset(environment="cartpol")], "NOT_FOUND", "Did you mean 'cartpole'"),
        ([reset(environment="😀" * 50_000)], "NOT_FOUND", "Unknown environment"),
        ([reset(environment="gym:os:Thing-v0")], "NOT_FOUND", "Unknown environment"),
        ([reset(columns=("speed",))], "NOT_FOUND", "balanced"),
        ([reset(expert="e9")], "NOT_FOUND", "e1"),
        ([reset(count=0)], "INVALID_ARGUMENT", "seeds"),
        ([reset(options={"a": "b" * 10**5})], "RESOURCE_EXHAUSTED", "options"),
        ([reset(count=65_537)], "RESOURCE_EXHAUSTED", "65536"),
        ([reset(count=60_000, environment="handwriting")], "RESOURCE_EXHAUSTED", "at most"),
        ([pb.PlayRequest()], "INVALID_ARGUMENT", "empty"),
        ([step(0)], "FAILED_PRECONDITION", "reset"),
        ([reset(horizon=1), step(0), step(0)], "FAILED_PRECONDITION", "reset"),
        ([RESET, step(0)], "INVALID_ARGUMENT", "shape"),
        ([RESET, step(0, 2)], "INVALID_ARGUMENT", "0 to 1"),
        ([RESET, step(0.0, 1.0)], "INVALID_ARGUMENT", "integers"),
    ],
)
def test_a_malformed_request_gets_its_status_and_spoils_no_other_call(stub, requests, code, words):
    with open_stream(stub) as (bystander, its_requests):
        found, text = refusal(lambda: list(stub.Play(iter(requests))))
        its_requests.put(step(1))
        assert next(bystander).endings.data == b"\0"
    assert found == code
    assert words in text


@pytest.mark.parametrize("sent", [[b"\xff\xff\xff"], []], ids=["garbage", "nothing"])
@pytest.mark.parametrize(
    "path",
    ["/shail.v1.Simulator/Describe", "/shail.v1.Simulator/Rollout", "/grpc.health.v1.Health/Check"],
)
def test_bytes_that_are_no_request_are_an_invalid_argument(stub, path, sent):
    call = stub.channel.stream_stream(path)
    assert refusal(lambda: list(call(iter(sent))))[0] == "INVALID_ARGUMENT"


def test_generated_malformed_requests_get_fitting_statuses(address):
    send = runpy.run_path(str(BENCHMARKS / "operations_malformed.py"))["send_malformed"]
    assert send(address, 100).keys() >= {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}


def test_health_and_reflection(stub):
    assert is_healthy(stub)
    assert is_healthy(stub, "shail.v1.Simulator")
    assert refusal(lambda: is_healthy(stub, "other"))[0] == "NOT_FOUND"
    reflected = ProtoReflectionDescriptorDatabase(stub.channel)
    assert "shail.v1.Simulator" in reflected.get_services()
    methods = reflected.FindFileContainingSymbol("shail.v1.Simulator").service[0].method
    assert [method.name for method in methods] == ["Describe", "Play", "Rollout"]


@pytest.mark.parametrize(
    ("limit", "value", "most"),
    [("max_batch", 7, 7), ("max_call_steps", 3500, 7), ("max_message_bytes", 1024, 120)],
)
def test_a_limit_is_refused_with_its_value_and_its_flag(limit, value, most):
    with serving(**{limit: value}) as (_, address), stub_for(address) as stub:
        assert list(stub.Rollout(expert_rollout(most)))
        code, text = refusal(lambda: list(stub.Rollout(expert_rollout(most + most // 7))))
    assert code == "RESOURCE_EXHAUSTED"
    assert f"limit is {value}." in text
    assert "--" + limit.replace("_", "-") in text


def test_a_learner_is_told_the_flag_for_a_request_that_grpc_itself_refuses():
    with (
        serving(max_message_bytes=1024) as (_, address),
        pytest.raises(SimulatorError, match="--max-message-bytes"),
        shail.connect("cartpole", address, options={"a": "b" * 5000}),
    ):
        pass


@pytest.mark.parametrize("limits", [{"max_batch": 3}, {"max_call_steps": 1000}])
def test_a_learner_cuts_its_calls_to_fit_the_limits(cartpole, limits):
    with serving(**limits) as (_, address), shail.connect("cartpole", address) as sim:
        found = sim.demonstrate(5000)
    np.testing.assert_array_equal(found.features, cartpole.demonstrate(5000).features)


def test_a_full_service_tells_a_third_learner_and_stays_healthy():
    with serving(max_streams=2) as (_, address), stub_for(address) as stub, open_stream(stub):
        with open_stream(stub):
            with pytest.raises(SimulatorError, match=r"full.*limit is 2.*--max-streams"):
                shail.connect("cartpole", address)
            assert is_healthy(stub)
        with shail.connect("cartpole", address) as sim:
            for _ in range(20):
                assert len(sim.demonstrate(10)) == 10


def test_calls_that_never_send_a_request_cannot_starve_health_checks():
    with serving(max_streams=2) as (_, address), stub_for(address) as stub, ExitStack() as held:
        done, call = Event(), stub.channel.stream_stream("/shail.v1.Simulator/Rollout")
        held.callback(done.set)
        stalled = [call(iter(done.wait, True)) for _ in range(100)]
        assert is_healthy(stub)
        eventually(lambda: sum(call.done() for call in stalled) == 98)


def test_an_idle_stream_is_ended_and_its_episodes_are_freed():
    world = Watched()
    with (
        serving(world, max_idle_seconds=0.5) as (_, address),
        stub_for(address) as stub,
        open_stream(stub) as (call, _),
    ):
        code, text = refusal(lambda: next(call))
        eventually(lambda: world.counts["open"] == 0)
    assert code == "RESOURCE_EXHAUSTED"
    assert "--max-idle-seconds" in text


def test_a_client_that_stops_reading_costs_little_work_and_loses_its_slot(caplog):
    caplog.set_level(logging.INFO, "shail.simulator")
    world = Watched()
    with (
        serving(world, max_idle_seconds=0.5, max_streams=1) as (_, address),
        stub_for(address) as stub,
    ):
        unread = stub.Rollout(expert_rollout(65_536))
        eventually(lambda: "--max-idle-seconds" in caplog.text)
        assert list(stub.Rollout(expert_rollout(1)))
        unread.cancel()
    assert world.counts["work"] < 200  # Of about 500.


def test_a_cancelled_rollout_stops_its_work():
    world = Watched()
    with serving(world, max_streams=1) as (_, address), stub_for(address) as stub:
        call = stub.Rollout(expert_rollout(65_536))
        next(call)
        call.cancel()
        assert list(stub.Rollout(expert_rollout(1)))  # So the first call has let go.
    assert world.counts["work"] < 200


@pytest.mark.parametrize("ending", ["closed", "cancelled", "vanished", "refused"])
def test_every_batch_is_closed_however_its_stream_ends(ending):
    world, requests = Watched(), SimpleQueue()
    with serving(world) as (_, address), stub_for(address) as stub:
        call = stub.Play(iter(requests.get, None))
        for _ in range(3):
            requests.put(RESET)
            next(call)
        assert world.counts["open"] == 1
        {
            "closed": lambda: requests.put(None),
            "cancelled": call.cancel,
            "vanished": stub.channel.close,
            "refused": lambda: requests.put(step(9, 9)),
        }[ending]()
        eventually(lambda: world.counts["open"] == 0)
        requests.put(None)


def test_a_world_with_no_rollout_says_so():
    with serving(Watched(rollout=False)) as (_, address), stub_for(address) as stub:
        assert refusal(lambda: list(stub.Rollout(expert_rollout(1))))[0] == "UNIMPLEMENTED"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (UserCodeError("step raised KeyError"), r"^The environment failed in step 1\. step raised"),
        (UserCodeError("\udc80😀" * 10**5), "^The environment failed"),
        (ZeroDivisionError("private"), r"INTERNAL\)\. ZeroDivisionError\. See its log\.$"),
    ],
)
def test_the_server_outlives_a_failing_environment(error, message):
    def fail_once(count):
        if count == 1:
            raise error

    world = Watched(fail_once, rollout=False)
    with serving(world) as (_, address), shail.connect("cartpole", address) as sim:
        with pytest.raises(SimulatorError, match=message):
            sim.demonstrate(5)
        assert len(sim.demonstrate(5)) == 5


def network(*sizes, scale=1.0):
    shapes = pairwise(sizes)
    return [pb.Layer(weights=pack(np.full(s, scale)), biases=pack(np.zeros(s[1]))) for s in shapes]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"layers": network(3, 2)}, "INVALID_ARGUMENT", "layers[0].weights has shape"),
        ({"layers": network(4, 5, 3)}, "INVALID_ARGUMENT", "layers[1].weights has shape"),
        ({"layers": network(4, 2, scale=np.nan)}, "INVALID_ARGUMENT", "NaN"),
        ({"layers": network(4, 2, 2, scale=1e100)}, "INVALID_ARGUMENT", "Scale them down"),
        ({"layers": network(4, *[2] * 17)}, "RESOURCE_EXHAUSTED", "at most 16"),
        ({"spreads": pack(np.ones(1))}, "INVALID_ARGUMENT", "spreads has shape"),
    ],
)
def test_a_malformed_policy_gets_its_status(stub, fields, code, words):
    weights, players = pack(np.zeros((1, 2, 5))), pack(np.zeros(1, np.int32))
    policies = pb.LinearPolicies(weights=weights, players=players, **fields)
    request = pb.RolloutRequest(episodes=wanted(), policies=policies)
    found, text = refusal(lambda: list(stub.Rollout(request)))
    assert found == code
    assert words in text


@pytest.mark.parametrize(("open_ended", "steps"), [(False, 10), (True, 30)])
def test_only_an_open_ended_task_may_be_asked_for_more_than_its_horizon(open_ended, steps):
    request = pb.RolloutRequest(episodes=wanted(expert="e1", horizon=30))
    world = Watched(horizon=10, open_ended=open_ended)
    with serving(world) as (_, address), stub_for(address) as stub:
        [reply] = stub.Rollout(request)
    assert unpack(reply.lengths, "lengths", (1,)) == steps


def test_the_steps_of_an_open_ended_task_count_against_the_limit_as_they_come():
    world = Watched(horizon=100_000, open_ended=True)
    with serving(world, max_call_steps=100) as (_, address), stub_for(address) as stub:
        code, text = refusal(lambda: list(stub.Rollout(expert_rollout(1))))
    assert code == "RESOURCE_EXHAUSTED"
    assert "101 steps so far" in text

"""Clients and servers from before actions had parts, with those from after."""

from contextlib import closing

import numpy as np
import pytest

from mock_simulator import Walk
from mock_simulator import serving as serving_mock
from serving import Watched, refusal, serving, stub_for
from shail_protocol import simulator_pb2 as pb
from shail_protocol.actions import ActionPart
from shail_protocol.client import Client, can_roll_out
from shail_protocol.environment import Feature
from shail_protocol.episodes import Episodes, LinearPolicies
from shail_protocol.errors import NoRolloutError, OldSimulatorError, SimulatorError
from shail_simulator.server import start_server

DIAL = {
    "action_parts": (ActionPart("push", "REAL"),),
    **{"actions": (), "keys": (), "idle_action": "", "rollout": False},
}


def refusal_of_a_network(address):
    with closing(Client(address)) as client:
        [environment] = client.describe()
        inputs, outputs = len(environment.features), len(environment.actions)
        layers = ((np.zeros((inputs, outputs)), np.zeros(outputs)),)
        network = LinearPolicies(np.zeros((1, outputs, inputs + 1)), np.zeros(1), layers=layers)
        episodes = Episodes(environment.name, np.zeros(1, np.uint64), ())
        assert not can_roll_out(environment, network)
        with pytest.raises(SimulatorError) as caught:
            list(client.rollout(environment, episodes, network))
    return caught


def test_a_server_that_is_too_old_is_told_from_one_that_refuses():
    with serving_mock(Walk("no rollout")) as address:
        old = refusal_of_a_network(address)
    with serving(Watched(rollout_policies=())) as (_, address):
        unwilling = refusal_of_a_network(address)
    assert (old.type, unwilling.type) == (OldSimulatorError, SimulatorError)
    old.match("too old for networks in Rollout. Upgrade")
    unwilling.match("cartpole has no Rollout for networks")


def test_a_rollout_that_the_server_gives_up_has_an_error_of_its_own():
    with serving_mock(Walk("no rollout")) as address, closing(Client(address)) as client:
        episodes = Episodes("walk", np.zeros(1, np.uint64), (), expert="homing")
        with pytest.raises(NoRolloutError):
            list(client.rollout(client.describe()[0], episodes, None))


def test_an_old_client_is_shown_what_it_can_use_and_told_why_not_the_rest():
    features = tuple(Feature(f"part{n}", alias=f"obs{n}") for n in range(4))
    plain, dial = Watched(features=features, open_ended=True), Watched(name="dial", **DIAL)
    running = start_server({"cartpole": lambda options: plain, "dial": lambda options: dial})
    try:
        with stub_for(running.address) as stub:
            [old] = stub.Describe(pb.DescribeRequest()).environments
            new, _ = stub.Describe(pb.DescribeRequest(revision=1)).environments
            code, text = refusal(lambda: stub.Describe(pb.DescribeRequest(environment="dial")))
    finally:
        running.server.stop(0).wait()
    assert (old.features[0].name, new.features[0].name) == ("obs0", "part0")
    assert (old.rollout, new.rollout) == (False, True)
    assert code == "INVALID_ARGUMENT"
    assert "This client is too old for dial" in text

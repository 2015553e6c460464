"""An operator's option values stay on the server."""

import json
import urllib.request
from functools import partial
from urllib.parse import quote

import numpy as np
import pytest

from serving import (
    SHAIL,
    Watched,
    address_of,
    eventually,
    process,
    refusal,
    serving,
    stub_for,
    wanted,
)
from shail_protocol import simulator_pb2 as pb
from shail_protocol.arrays import pack
from shail_protocol.errors import ShailError, UserCodeError
from shail_simulator.masking import Mask
from shail_simulator.security import Security

SECRET = "made/up-for'this\\test"
VAULT = """
import gymnasium
from shail_simulator import Simulation

def run(decide, signal, seed, api_key="none"):
    if decide({"x": 0.0}) == "knock":
        raise PermissionError(f"{api_key!r} was refused")

class Vault(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, api_key):
        self.key = api_key

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}

def broken(api_key):
    raise PermissionError(f"{api_key} was refused")

model = Simulation(run, features={"x": float}, actions=["wait", "knock"])
gymnasium.register("Vault-v0", Vault, max_episode_steps=5)
gymnasium.register("Broken-v0", broken)
"""
DIRECT = urllib.request.ProxyHandler({})


def one_step(stub, action=0, **fields):
    actions = pack(np.array([action], np.int32))
    requests = pb.PlayRequest(reset=wanted(**fields)), pb.PlayRequest(actions=actions)
    return list(stub.Play(iter(requests)))


@pytest.mark.parametrize("spelt", [SECRET, repr(SECRET)[1:-1], quote(SECRET, "")])
@pytest.mark.parametrize("value", [SECRET, json.dumps({"keys": [1, SECRET, None]})])
def test_a_value_is_masked_however_it_is_quoted(value, spelt):
    assert Mask([value, "2", "true"])(f"2 keys, true: {spelt}.") == "2 keys, true: ***."


@pytest.mark.parametrize("kind", [ShailError, UserCodeError, RuntimeError])
def test_no_error_shows_a_value_to_the_client_or_the_log(kind, caplog):
    def fail(count):
        raise kind(f"The key {SECRET} was refused.")

    caplog.set_level("INFO", "shail.simulator")
    security = Security(mask=Mask([SECRET]))
    with serving(Watched(fail), security=security) as (_, address), stub_for(address) as stub:
        _, text = refusal(lambda: one_step(stub))
        eventually(lambda: "The key *** was refused." in caplog.text)
    assert "made" not in text + caplog.text


@pytest.mark.parametrize(("value", "told"), [(SECRET, "server's log"), ("5000", "MADE/UP")])
def test_an_environments_own_words_stay_in_the_log_if_they_could_hold_text(value, told):
    def fail(count):
        raise UserCodeError(f"The key {SECRET[:7].upper()}... was refused.")

    security = Security(mask=Mask([value]))
    with serving(Watched(fail), security=security) as (_, address), stub_for(address) as stub:
        code, text = refusal(lambda: one_step(stub))
    assert (code, told in text, "MADE" in text) == ("ABORTED", True, value != SECRET)


def test_nothing_that_a_served_simulator_says_holds_the_value(tmp_path):
    (tmp_path / "vault.py").write_text(VAULT)
    names = "vault:model", "gym:vault:Vault-v0"
    flags = "--env-option", f"api_key={SECRET}", "--port", 0, "--metrics-port", 0, "--verbose"
    with process(*SHAIL, "serve", *names, *flags, cwd=tmp_path) as server:
        url = server.stderr.readline().split()[-1]
        with stub_for(address_of(server)) as stub:
            said = [str(stub.Describe(pb.DescribeRequest(revision=1)))]
            said += refusal(lambda: one_step(stub, 1, environment=names[0]))
            for name in names:
                guess = pb.DescribeRequest(environment=name, options={"api_key": "a guess"})
                said += refusal(partial(stub.Describe, guess))
        said.append(urllib.request.build_opener(DIRECT).open(url).read().decode())
        server.terminate()
        log = server.stderr.read()
    assert "api_key" in said[0]
    assert "PermissionError" in log
    assert "made" not in "".join([*said, log])


def test_a_server_that_cannot_start_does_not_log_the_value(tmp_path, cli_process):
    (tmp_path / "vault.py").write_text(VAULT)
    flags = "--env-option", f"api_key={SECRET}", "--port", 0
    log = cli_process("serve", "gym:vault:Broken-v0", *flags, fails=True).stderr
    assert "***" in log
    assert "made" not in log

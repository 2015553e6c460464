"""TLS and the token. Rules about other machines are tested without opening a socket."""

import os
import subprocess

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import shail
from serving import SHAIL, address_of, process, refusal, serving, stub_for, wanted
from shail_protocol import simulator_pb2 as pb
from shail_protocol.channels import Access
from shail_protocol.errors import ShailError, SimulatorError
from shail_simulator import server
from shail_simulator.security import Security

TOKEN = "made-up-for-this-test"


def make_certificate(folder):
    certificate, key = folder / "cert.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shail"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    files = "-out", certificate, "-keyout", key
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(autouse=True)
def _no_settings(monkeypatch):
    for name in "SHAIL_TOKEN", "SHAIL_CA_FILE":
        monkeypatch.delenv(name, raising=False)


def test_training_over_tls_with_a_token_that_is_never_written_down(pem, tmp_path, monkeypatch):
    flags = "--port", 0, "--tls-cert", pem[0], "--tls-key", pem[1], "--verbose"
    settings = os.environ | {"SHAIL_TOKEN": TOKEN}
    with process(*SHAIL, "serve", "cartpole", *flags, env=settings) as served:
        address = address_of(served)
        monkeypatch.setenv("SHAIL_CA_FILE", str(pem[0]))
        monkeypatch.setenv("SHAIL_TOKEN", TOKEN + "-not")
        with pytest.raises(SimulatorError, match="Set SHAIL_TOKEN"):
            shail.connect("cartpole", address)
        monkeypatch.setenv("SHAIL_TOKEN", TOKEN + "\n")
        with shail.connect("cartpole", address) as sim:
            demos = sim.demonstrate(25)
            run = shail.train(sim, demos, features="poly2", method="il", eval_episodes=2)
            assert TOKEN not in repr(sim.client.access)
        served.terminate()
        log = served.stderr.read()
    run.save(tmp_path / "run")
    assert "UNAUTHENTICATED" in log
    assert "Play from" in log
    assert TOKEN not in log
    assert not any(TOKEN.encode() in file.read_bytes() for file in (tmp_path / "run").iterdir())


@pytest.mark.parametrize("shown", [None, TOKEN, "Bearer ", f"Bearer {TOKEN[:-1]}"])
def test_only_health_checks_need_no_token(shown):
    metadata = [("authorization", shown)] if shown else []
    reset, rollout = pb.PlayRequest(reset=wanted()), pb.RolloutRequest(episodes=wanted(expert="e1"))
    with serving(security=Security(TOKEN)) as (_, address), stub_for(address) as stub:
        for call in (
            lambda: stub.Describe(pb.DescribeRequest(), metadata=metadata),
            lambda: list(stub.Play(iter([reset]), metadata=metadata)),
            lambda: list(stub.Rollout(rollout, metadata=metadata)),
            ProtoReflectionDescriptorDatabase(stub.channel).get_services,
        ):
            assert refusal(call)[0] == "UNAUTHENTICATED"
        health = HealthStub(stub.channel).Check(HealthCheckRequest())
        assert health.status == HealthCheckResponse.SERVING


def test_a_mismatch_over_tls_is_explained(pem, address, tmp_path, monkeypatch):
    with serving(security=Security.load(*pem)) as (_, secured):
        with pytest.raises(SimulatorError, match="If it uses TLS, set SHAIL_CA_FILE"):
            shail.connect("cartpole", secured, timeout=0.5)
        monkeypatch.setenv("SHAIL_CA_FILE", str(make_certificate(tmp_path)[0]))
        for wrong in secured, address:
            with pytest.raises(SimulatorError, match=r"over TLS.*SHAIL_CA_FILE"):
                shail.connect("cartpole", wrong, timeout=0.5)


def test_the_learners_own_server_ignores_these_settings(monkeypatch):
    monkeypatch.setenv("SHAIL_TOKEN", "né")
    monkeypatch.setenv("SHAIL_CA_FILE", "no such file")
    with shail.connect("cartpole") as sim:
        assert len(sim.demonstrate(5)) == 5


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_beyond_loopback_a_server_needs_both_tls_and_a_token(pem, host, monkeypatch):
    class WouldListen(Exception):
        pass

    def no_server(*_, **__):
        raise WouldListen

    monkeypatch.setattr(grpc, "server", no_server)
    tls = Security.load(*pem).tls
    for security, missing in [
        (Security(), "TLS .* and a token"),
        (Security(TOKEN), r"needs TLS \([^)]*\)\."),
        (Security("", tls), "needs a token"),
    ]:
        with pytest.raises(ShailError, match=f"{missing}.*--insecure"):
            server.start_server({}, host, security=security)
    for allowed in {"security": Security(TOKEN, tls)}, {"insecure": True}:
        with pytest.raises(WouldListen):
            server.start_server({}, host, **allowed)


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("127.0.0.1:1", "clear"),
        ("localhost:1", "clear"),
        ("[::1]:1", "clear"),
        ("dns:///localhost:1", "clear"),
        ("ipv4:127.0.0.1:1,127.0.0.2:1", "clear"),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", "tls"),
        ("192.0.2.1:1", "tls"),
        ("simulator:1", "tls"),
        ("localhost.example:1", "tls"),
        ("127.0.0.1.example:1", "tls"),
        ("localhost:1@simulator.example:1", "tls"),
        ("simulator.example@localhost:1", "tls"),
        ("localhost:1/simulator.example", "tls"),
        ("dns://127.0.0.1:53/simulator.example:1", "tls"),
    ],
)
def test_a_token_travels_in_clear_only_on_loopback(address, kind, monkeypatch):
    monkeypatch.setattr(grpc, "insecure_channel", lambda *_: "clear")
    monkeypatch.setattr(grpc, "secure_channel", lambda *_: "tls")
    assert Access(TOKEN).open_channel(address) == kind
    assert Access().open_channel(address) == "clear"


def test_wrong_files_and_tokens_are_named(pem, tmp_path, monkeypatch):
    certificate, key = pem
    other_key = make_certificate(tmp_path)[1]
    for files in (key, certificate), (certificate, other_key), (certificate, tmp_path / "none"):
        with pytest.raises(ShailError, match=r"Cannot use .* for TLS"):
            Security.load(*files)
    with pytest.raises(ShailError, match="--tls-key"):
        Security.load(certificate, None)
    for path in key, tmp_path / "none":
        monkeypatch.setenv("SHAIL_CA_FILE", str(path))
        with pytest.raises(ShailError, match="Cannot use SHAIL_CA_FILE"):
            Access.from_environment()
    monkeypatch.setenv("SHAIL_TOKEN", f"{TOKEN}\nmore")
    with pytest.raises(ShailError, match="SHAIL_TOKEN is not one line") as caught:
        Access.from_environment()
    assert TOKEN not in str(caught.value)

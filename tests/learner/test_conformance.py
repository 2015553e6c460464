"""Each check is proved on a simulator that is broken in just that way."""

import json
from contextlib import contextmanager

import numpy as np
import pytest

import shail
from mock_simulator import LEFT, Haul, Walk, array, serving
from shail import conformance
from shail.runs.interrupts import Unfinished
from shail_protocol import simulator_pb2 as pb
from shail_protocol.errors import ShailError
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server
from shail_simulator.service import Service

# fault: (the check that finds it, words of its message)
WRONG_REPLIES = {
    "nan": ("replies", "NaN"),
    "infinite signal": ("replies", "'far' holds NaN or an infinity"),
    "short row": ("replies", "'features' has shape"),
    "short mask": ("replies", "'legal' has shape"),
    "extra row": ("replies", "endings has shape"),
    "missing column": ("replies", "'far' is missing"),
    "no dtype": ("replies", "no known dtype"),
    "wrong dtype": ("replies", "bytes for shape"),
    "float endings": ("replies", "Send integers"),
    "unknown ending": ("replies", "endings holds 3"),
    "over at once": ("replies", "before its first step"),
    "late end": ("replies", "past its horizon"),
    "nothing legal": ("replies", "no legal action"),
    "wrong mask": ("replies", "Nobody can stay on ice"),
    "hangs up": ("replies", "ended the call early"),
    "no test split": ("replies", "Nothing is held back"),
    "unknown category": ("features", "0 for grass, 1 for ice"),
    "typo": ("description", "'fear'"),
}
OTHER_FAILURES = {
    "no rollout": ("Rollout", "UNIMPLEMENTED"),
    "not binary": ("features", "is_right was 0.5"),
    "signal at reset": ("signals", "far was 1 after a reset"),
    "cut as terminated": ("episode ends", "Report them as TRUNCATED"),
    "0 is endless": ("episode ends", "past its horizon"),
    "illegal advice": ("experts", "where that was illegal"),
    "stale": ("resets", "drop everything"),
    "any action": ("bad actions", "did not refuse the action 3"),
    "any count": ("bad actions", "did not refuse two actions"),
}
WARNINGS = {
    "bounds": ("features", "outside its bounds"),
    "early end": ("episode ends", "before its horizon"),
    "ignores seeds": ("seeds", "gave other episodes"),
    "one generator": ("seeds", "others in its batch"),
    "seed as float": ("seeds", "low 32 bits"),
    "seed as 32 bits": ("seeds", "high 32 bits"),
    "wrong code": ("bad actions", "with UNKNOWN. Answer with INVALID_ARGUMENT"),
    "any name": ("bad requests", "did not refuse an unknown environment"),
}
WRONG_DESCRIPTIONS = {
    "version": "version 2",
    "no horizon": "0 for horizon",
    "name twice": "'x', which is taken",
    "nothing hosted": "environment",
}


@pytest.fixture(autouse=True)
def brief_checks(monkeypatch):
    monkeypatch.setattr(conformance.trial, "_LONGEST_TRIAL", 20)
    monkeypatch.setattr(conformance.speed, "BATCH", 8)
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)


@contextmanager
def connected(servicer, name="walk"):
    with serving(servicer) as address, shail.connect(name, address) as sim:
        yield sim


def complaints(address, *arguments, **keywords):
    """{check: (status, detail)} for each that warned or failed."""
    [checked] = conformance.check(address, *arguments, **keywords)
    bad = [finding for finding in checked.findings if finding.status in ("warning", "failed")]
    assert checked.passed == all(finding.status == "warning" for finding in bad)
    return {finding.check: (finding.status, finding.detail) for finding in bad}


@pytest.mark.parametrize("max_batch", [1, 16])
def test_a_sound_simulator_draws_no_complaint(max_batch):
    with serving(Walk(max_batch=max_batch)) as address:
        assert complaints(address) == {}


@pytest.mark.parametrize("name", ["driving", "cartpole", "handwriting"])
def test_our_domains_pass_every_check(address, name):
    [checked] = conformance.check(address, name)
    assert {finding.status for finding in checked.findings} == {"ok"}, checked
    assert checked.steps_per_second.keys() == {"Play", "Rollout"}


@pytest.mark.parametrize("name", ["gym:Taxi-v4", "gym:Pendulum-v1"], ids=["masks", "a Box"])
def test_a_hosted_gymnasium_environment_passes(name):
    running = start_server(find_builders([name], {"max_episode_steps": "10"}))
    try:
        assert complaints(running.address) == {}
    finally:
        running.server.stop(0).wait()


@pytest.mark.parametrize("fault", WRONG_REPLIES | OTHER_FAILURES | WARNINGS)
def test_a_fault_is_found_by_its_own_check_alone(fault):
    check, words = (WRONG_REPLIES | OTHER_FAILURES | WARNINGS)[fault]
    with serving(Walk(fault)) as address:
        found = complaints(address)
    assert list(found) == [check]
    assert found[check][0] == ("warning" if fault in WARNINGS else "failed")
    assert words in found[check][1]


def test_a_sound_simulator_with_parts_draws_no_complaint():
    with serving(Haul()) as address:
        assert complaints(address) == {}


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("any action", "bad actions", "did not refuse way = 3"),
        ("any nudge", "bad actions", "did not refuse nudge = 1.5"),
        ("nan nudge", "bad actions", "did not refuse nudge = nan"),
        ("any load", "bad actions", "did not refuse load = -1"),
        ("half a load", "bad actions", "did not refuse load = 0.5"),
        ("any width", "bad actions", "did not refuse an action with a part too many"),
        ("wild advice", "experts", "0.6 for nudge"),
        ("flat advice", "experts", "'advice' has shape"),
        ("illegal advice", "experts", "where that was illegal"),
    ],
)
def test_a_fault_with_parts_is_found_by_its_own_check_alone(fault, check, words):
    with serving(Haul(fault)) as address:
        found = complaints(address)
    assert list(found) == [check]
    assert found[check][0] == "failed"
    assert words in found[check][1]


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("global state", "streams", "changed the episode of another"),
        ("crashes", "bad actions", "After the action 3 it stopped working"),
        ("freezes", "replies", "no answer to step 2"),
    ],
)
def test_a_fault_of_the_whole_server_is_found(fault, check, words):
    with serving(Walk(fault, max_batch=1)) as address:
        status, detail = complaints(address, timeout=1)[check]
    assert status == "failed"
    assert words in detail


@pytest.mark.parametrize("fault", WRONG_DESCRIPTIONS)
def test_a_wrong_description_stops_both_the_check_and_a_learner(fault):
    with serving(Walk(fault)) as address:
        with pytest.raises(ShailError, match=WRONG_DESCRIPTIONS[fault]):
            conformance.check(address)
        with pytest.raises(ShailError, match=WRONG_DESCRIPTIONS[fault]):
            shail.connect("walk", address)


class BrokenRollout(Service):
    """Cart-pole, whose `Rollout` strays from its `Play`."""

    def __init__(self, fault):
        super().__init__(find_builders(["cartpole"], {}))
        self.fault = fault

    def Rollout(self, request, context):
        if self.fault == "never samples":
            request.policies.sample = False
            if not request.policies.HasField("weights"):
                request.ClearField("policies")
        if self.fault == "ignores layers" and request.HasField("policies"):
            request.policies.ClearField("layers")
        if self.fault == "other seeds":
            seeds = np.frombuffer(request.episodes.seeds.data, "<u8")
            request.episodes.seeds.data = (seeds + np.uint64(1)).tobytes()
        if self.fault == "ties go high" and request.HasField("policies"):
            weights = request.policies.weights
            values = np.frombuffer(weights.data).reshape(weights.shape).copy()
            values[:, 1, -1] += 1e-12
            weights.data = values.tobytes()
        for reply in super().Rollout(request, context):
            count = reply.lengths.shape[0]
            if self.fault == "wrong totals" and request.totals:
                reply.columns["balanced"].CopyFrom(array([1] * count))
            if self.fault == "never ends":
                reply.endings.CopyFrom(array([pb.RUNNING] * count, pb.UINT8))
            if self.fault != "no episodes":
                yield reply


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("other seeds", "different steps for the expert e1"),
        ("ties go high", "different steps for greedy policies"),
        ("never samples", "different steps for sampling policies"),
        ("ignores layers", "networks: "),
        ("wrong totals", "different totals"),
        ("never ends", "endings holds 0"),
        ("no episodes", "ended the call early"),
    ],
)
def test_a_rollout_that_strays_from_play_is_found(fault, words):
    with serving(BrokenRollout(fault)) as address:
        status, detail = complaints(address)["Rollout"]
    assert status == "failed"
    assert words in detail


@pytest.fixture(scope="module")
def demos():
    with connected(Walk()) as sim:
        return sim.demonstrate(4)


@pytest.mark.parametrize("fault", WRONG_REPLIES)
def test_training_on_wrong_replies_ends_in_an_error(fault, demos):
    with connected(Walk(fault)) as sim, pytest.raises(ShailError) as caught:
        shail.train(sim, demos, policy="linear", updates_per_step=0, max_steps=300, eval_episodes=8)
    if isinstance(caught.value, Unfinished):
        assert caught.value.run.summary.stopped_by == "simulator_error"
        assert caught.value.run.summary.results["policy"].shaping_value is None


@pytest.mark.parametrize("fault", ["never ends", "no episodes"])
def test_training_on_a_malformed_rollout_ends_in_an_error(fault, cartpole):
    pairs = cartpole.demonstrate(10)
    with connected(BrokenRollout(fault), "cartpole") as sim, pytest.raises(Unfinished) as caught:
        shail.train(sim, pairs, policy="linear")
    assert "broke the protocol in a rollout" in str(caught.value)


def test_the_least_that_the_protocol_allows_still_trains():
    """One episode at a time, no `Rollout`, no seeds. The teacher was seen only on the right."""
    pairs = shail.Demonstrations([[2.5, 1, 0], [1.5, 1, 0]], [LEFT, LEFT])
    with connected(Walk("ignores seeds", max_batch=1)) as sim:
        run = shail.train(
            sim, pairs, policy="linear", updates_per_step=0, max_steps=1500, eval_episodes=25
        )
    ours, cloned = (run.summary.results[who] for who in ("policy", "il"))
    assert ours.shaping_value - ours.shaping_ci > cloned.shaping_value + cloned.shaping_ci
    assert run.policy.predict([[2.5, 1, "grass"]], legal=[1, 1, 1]).tolist() == [LEFT]


def test_max_seconds_holds_against_a_slow_simulator(demos):
    """The simulator's own count of steps is the clock, so a busy machine cannot fail this."""
    walk = Walk(max_batch=1, seconds_a_step=0.01)
    with connected(walk) as sim:
        run = shail.train(sim, demos, policy="linear", max_seconds=2)
    assert run.summary.stopped_by == "max_seconds"
    assert run.summary.feasible
    assert walk.steps * walk.seconds_a_step <= 2.5


def test_the_speed_is_no_more_than_the_simulator_manages(monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.1)
    rates = {}
    with connected(Walk(max_batch=2, seconds_a_step=0.01)) as sim:
        conformance.speed.measure(conformance.Trial(sim, 0), rates)
    assert 0 < rates["Play"] <= 100


def test_the_command_passes_a_warning_and_fails_a_failure(cli, monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)
    with serving(Walk("ignores seeds")) as address:
        shown = cli("check", address).stdout
    assert "Ready to train on (failed: 0, warnings: 1)" in shown
    assert "steps a second" in shown
    with serving(Walk("nan")) as address:
        report = json.loads(cli("check", address, "walk", "--json", fails=True).stdout)
    assert report["passed"] is False
    assert report["environments"][0]["findings"][1]["status"] == "failed"

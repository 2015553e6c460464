"""The adapter for simulations that call out for each decision, and its SimPy example."""

import io
import random
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import simpy

import shail
from shail import conformance
from shail_protocol.episodes import RUNNING, TERMINATED, TRUNCATED
from shail_protocol.errors import ShailError
from shail_protocol.plugins import imports_code
from shail_simulator import Real, Simulation
from shail_simulator.catalog import find_builders
from shail_simulator.server import start_server

EXAMPLE = Path(__file__).parents[3] / "examples" / "dispatch"
STATE = {"stock": 1, "day": "weekday", "open": True}


def shop(decide, signal, seed, days=3, price=2.5, free=False, label="corner", history=None):
    """Order stock for a few days."""
    rng, stock = random.Random(seed), 0
    signal(spent=100)
    for day in range(days):
        features = {"open": day != 1, "day": "weekend" if day else "weekday", "stock": stock}
        order = decide(features, legal=[0, 5] if day == 1 else None)
        stock += order + rng.random()
        signal(spent=0 if free else price * order)
        signal(spent=len(label))


SHOP = Simulation(
    shop,
    features={"stock": float, "day": ["weekday", "weekend"], "open": bool},
    actions=[0, 5, 10],
    signals=["spent"],
    legal=True,
    max_batch=4,
)


@pytest.fixture
def host(monkeypatch):
    """Serves a name, or a Simulation as mine:it, and connects to it."""
    with ExitStack() as exits:

        def connect(simulation, operator=None, **keywords):
            name = simulation if isinstance(simulation, str) else "mine:it"
            monkeypatch.setitem(sys.modules, "mine", ModuleType("mine"))
            sys.modules["mine"].it = simulation
            running = start_server(find_builders([name], operator or {}))
            exits.callback(lambda: running.server.stop(0).wait())
            return exits.enter_context(shail.connect(name, running.address, **keywords))

        yield connect


def start(sim, stream, count=1):
    columns = *sim.environment.observed, *sim.environment.signal_names
    return stream.reset(sim.episodes(np.arange(7, 7 + count, dtype=np.uint64), columns))


def first_step(sim):
    with sim.play() as stream:
        start(sim, stream)
        return stream.step(np.array([1]))


def threads():
    return {thread for thread in threading.enumerate() if thread.name == "simulation"}


def test_the_declaration_becomes_the_description(host):
    environment = host(replace(SHOP, shaping="-stock", score="spent")).environment
    assert environment.about == "Order stock for a few days."
    assert [feature.kind for feature in environment.features] == ["REAL", "CATEGORICAL", "BINARY"]
    assert environment.features[1].categories == ("weekday", "weekend")
    assert [option.name for option in environment.options] == ["days", "price", "free", "label"]
    assert environment.signals[0].score_only
    assert imports_code(environment.name)


def test_no_horizon_is_made_up(host):
    assert host(SHOP).environment.open_ended
    limited = host(replace(SHOP, horizon=2)).environment
    assert (limited.horizon, limited.open_ended, limited.max_batch) == (2, False, 4)


def test_clients_see_no_text_and_none_of_the_operators_values(host):
    options = host(SHOP, {"price": "9.75"}).environment.options
    assert [option.default_value for option in options] == ["3", "", "False", ""]


def test_categories_may_be_an_array_of_numbers(host):
    def run(decide, signal, seed):
        decide({"floor": np.int64(-1)})

    sim = host(Simulation(run, features={"floor": np.arange(-1, 3)}, actions=[0, 1]))
    assert first_step(sim).columns["features"].item() == -1


@pytest.mark.parametrize(
    ("actions", "legal", "kinds", "codes", "native"),
    [
        (range(0, 201), None, ["WHOLE"], [200], 200),
        (Real(0, 5), None, ["REAL"], [2.5], 2.5),
        (range(3, 6), [4], ["CHOICE"], 1, 4),
        (range(0, 30, 10), None, ["CHOICE"], 2, 20),
        ({"action": ["a", "b"]}, None, ["CHOICE"], [1], {"action": "b"}),
        (
            {"van": [None, "big"], "load": range(9), "speed": Real(low=0)},
            {"van": [None]},
            ["CHOICE", "WHOLE", "REAL"],
            [0, 8, 1e6],
            {"van": None, "load": 8, "speed": 1e6},
        ),
    ],
)
def test_decide_returns_the_action_as_declared(host, actions, legal, kinds, codes, native):
    got = []

    def run(decide: NotImported, signal, seed):  # noqa: F821
        got.append(decide({"x": 0}, legal))

    sim = host(Simulation(run, features={"x": float}, actions=actions, legal=bool(legal)))
    assert [part.kind for part in sim.environment.action_space.parts] == kinds
    with sim.play() as stream:
        start(sim, stream)
        stream.step(np.array([codes]))
    assert repr(got) == repr([native])


def test_decisions_become_steps(host):
    sim, rng = host(SHOP), random.Random(7)
    with sim.play() as stream:
        reports = [start(sim, stream), *(stream.step(np.array([index])) for index in (2, 1, 0))]
    first = 10 + rng.random()
    second = first + (5 + rng.random())
    assert [report.columns["features"][0].tolist() for report in reports] == [
        [0, 0, 1],
        [first, 1, 0],
        [second, 1, 1],
        [second, 1, 1],
    ]
    assert [report.columns["spent"].item() for report in reports] == [0, 31, 18.5, 6]
    assert [report.columns["legal"][0, 2] for report in reports[:3]] == [True, False, True]
    assert [report.endings.item() for report in reports] == [RUNNING] * 3 + [TERMINATED]


def test_an_illegal_action_never_reaches_the_simulation(host):
    sim = host(SHOP)
    with sim.play() as stream:
        start(sim, stream)
        stream.step(np.array([0]))
        with pytest.raises(ShailError, match="action 10 is illegal"):
            stream.step(np.array([2]))


@pytest.mark.parametrize(
    ("operator", "client", "spent"),
    [
        ({"price": "1"}, {}, 11),
        ({"price": "1"}, {"price": 2}, 16),
        ({}, {"free": True}, 6),
        ({"label": "007"}, {"free": "TRUE"}, 3),
    ],
)
def test_options_reach_the_simulation_with_their_types(host, operator, client, spent):
    assert first_step(host(SHOP, operator, options=client)).columns["spent"].item() == spent


@pytest.mark.parametrize(
    ("operator", "client", "words"),
    [
        ({"prise": "1"}, {}, "Did you mean 'price'"),
        ({}, {"history": 1}, "Unknown option 'history'"),
        ({}, {"days": 1.5}, "Give a whole number"),
        ({"price": "nan"}, {}, "Give a number"),
        ({}, {"label": "a/path"}, "only with `shail serve"),
    ],
)
def test_a_wrong_option_is_refused(host, operator, client, words):
    with pytest.raises(ShailError, match=words):
        host(SHOP, operator, options=client)


@pytest.mark.parametrize(
    ("simulation", "words"),
    [
        (shop, "or name a shail_simulator.Simulation"),
        (replace(SHOP, features={"day": str}), "a list of its categories"),
        (replace(SHOP, actions=[1]), "Give at least 2"),
        (replace(SHOP, actions={"order": float}), r"a range of whole numbers, or Real"),
        (replace(SHOP, actions=Real(0, 1)), "legal=True needs an action that is a list"),
        (replace(SHOP, score="gain"), "Unknown score signal"),
        (replace(SHOP, run=lambda decide: None), r"run\(decide, signal, seed\)"),
        (
            replace(SHOP, run=lambda decide, signal, seed, rate: None),
            r"run\(decide, signal, seed\)",
        ),
    ],
)
def test_a_wrong_declaration_is_refused_at_the_start(host, simulation, words):
    with pytest.raises(ShailError, match=words):
        host(simulation)


def fails_inside_simpy(decide, signal, seed):
    def process():
        yield env.timeout(1)
        decide(STATE)
        yield env.timeout(1 / 0)

    env = simpy.Environment()
    env.process(process())
    env.run()


@pytest.mark.parametrize(
    ("run", "words"),
    [
        (lambda decide, *_: decide(STATE | {"day": "holiday"}), "category of day 'holiday'"),
        (lambda decide, *_: decide({"stock": 1}), "exactly: stock, day, open"),
        (lambda decide, *_: decide([1, 0, 1]), "Give a dict"),
        (lambda decide, *_: decide(STATE | {"stock": None}), "stock is None"),
        (lambda decide, *_: decide(STATE | {"stock": np.nan}), "NaN"),
        (lambda decide, *_: decide(STATE, legal=[]), "no legal action"),
        (lambda decide, *_: decide(STATE, legal=[7]), "Unknown action '7'"),
        (lambda decide, signal, _: signal(spend=1), "Did you mean 'spent'"),
        (lambda *_: None, "before its first decision, with seed 7"),
        (lambda *_: sys.exit(3), r"SystemExit\(3\)"),
        (fails_inside_simpy, r"ZeroDivisionError at test_callbacks.py, line \d+"),
    ],
)
def test_a_slip_in_the_simulation_reaches_the_learner(host, run, words):
    sim, before = host(replace(SHOP, run=run)), threads()
    for _ in range(2):  # The server lives on.
        with pytest.raises(ShailError, match=words):
            first_step(sim)
    assert threads() <= before


def test_legal_actions_must_be_declared(host):
    with pytest.raises(ShailError, match="legal=True"):
        first_step(host(replace(SHOP, legal=False)))


def test_no_thread_outlives_an_episode_that_is_cut_short(host):
    unwound, before = [], threads()

    def endless(decide, signal, seed):
        def process():
            while True:
                with suppress(Exception):
                    decide(STATE)
                yield env.timeout(1)

        env = simpy.Environment()
        env.process(process())
        try:
            env.run()
        finally:
            unwound.append(seed)

    sim = host(replace(SHOP, run=endless), horizon=1)
    unwound.clear()
    with sim.play() as stream:
        start(sim, stream, 3)
        assert stream.step(np.zeros(3)).endings.tolist() == [TRUNCATED] * 3
        assert not threads() - before, "at the horizon"
        start(sim, stream, 4)
        start(sim, stream, 2)
        left = threads() - before
        assert len(left) == 2, "at another reset"
    for thread in left:
        thread.join(20)
    assert not threads() - before, "when the learner goes"
    assert len(unwound) == 9


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    yield import_module("dispatcher")
    for module in "dispatcher", "repairs", "service":
        sys.modules.pop(module, None)


def test_the_example_log_is_what_its_dispatcher_writes(example):
    example.write_log(written := io.StringIO())
    assert written.getvalue() == (EXAMPLE / "log.csv").read_text()


def test_the_example_keeps_the_protocol(host, example, monkeypatch):
    monkeypatch.setattr(conformance.speed, "SECONDS", 0.01)
    monkeypatch.setattr(conformance.speed, "BATCH", 8)
    [checked] = conformance.check(host("service:dispatch").client.address)
    assert [found for found in checked.findings if found.status not in ("ok", "skipped")] == []


def test_shail_dispatches_better_than_cloning(host, example, tmp_path):
    """Judged in plain SimPy, on shifts that training never saw, with categories by name."""

    def profit(policy):
        def decide(call, legal):
            mask = [action in legal for action in actions]
            return actions[policy.predict([list(call.values())], legal=[mask])[0]]

        earned = []
        for seed in range(20):
            example.shift(decide, lambda profit, **_: earned.append(profit), seed)
        return sum(earned) / 20

    sim, ours, cloned = host("service:dispatch"), [], []
    actions = sim.environment.actions
    for seed in range(2):
        with (log := tmp_path / f"{seed}.csv").open("w") as file:
            example.write_log(file, seed)
        demos = shail.load_demonstrations(log, sim)
        quick = {"policy": "linear", "updates_per_step": 0, "max_steps": 5000, "eval_episodes": 0}
        run = shail.train(sim, demos, seed=seed, **quick)
        ours.append(profit(run.policy))
        cloned.append(profit(run.il))
    assert np.greater(ours, cloned).all(), (ours, cloned)
    assert np.mean(ours) > 1.2 * np.mean(cloned)

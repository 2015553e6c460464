"""Policies of every kind act inside the private server just as they do through `Play`."""

import time
from contextlib import contextmanager
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import shail
from shail.common.seeds import Series
from shail.policies.feature_maps import Linear, Poly2
from shail.policies.gates import Gate
from shail.policies.models import LinearModel
from shail.policies.tree import Leaf, Split, TreeModel
from shail.simulation.actors import Policies
from shail.simulation.piloting import read_pilots, saved_form
from shail.simulation.stepping import play_batches
from shail_protocol.episodes import Rollouts, SavedPolicies
from shail_protocol.errors import NoRolloutError
from shail_simulator import Real, Simulation
from shail_simulator.adapters import single_rollout
from shail_simulator.adapters.callbacks import simulation_builder
from shail_simulator.server import start_server

SEEDS = Series(0, "pilots").take(4)
PARTS = {"door": ["a", "b", "c"], "stock": range(50), "heat": Real(-3.0, 3.0)}


def walk(decide, signal, seed, pause=0.0):
    rng, x = Random(seed), 0.0
    for _ in range(5 + seed % 7):
        state = {"x": x, "day": rng.choice(["wet", "dry"])}
        try:
            action = decide(state, legal={"door": rng.sample(PARTS["door"], 2)})
        except Exception:
            return
        x += rng.gauss(action["heat"], 1) + (action["door"] == "a")
        signal(cost=abs(x) + action["stock"])
        time.sleep(pause)


def pick(decide, signal, seed):
    rng = Random(seed)
    for left in range(12):
        offers = [{"price": rng.random()} for _ in range(rng.randint(1, 9))]
        signal(cost=offers[decide({"left": left}, candidates=offers)]["price"])


WALK = Simulation(
    walk,
    features={"x": float, "day": ["wet", "dry"]},
    actions=PARTS,
    signals=["cost"],
    legal=True,
    horizon=9,
)
PICK = Simulation(pick, features={"left": int}, candidates={"price": float}, signals=["cost"])


@contextmanager
def hosted(simulation, reader=read_pilots, **options):
    builders = {"own:task": simulation_builder("own:task", simulation, {})}
    running = start_server(builders, read_pilots=reader)
    try:
        with shail.connect("own:task", running.address, options=options) as sim:
            yield sim
    finally:
        running.server.stop(0).wait()


@pytest.fixture(scope="module")
def sim():
    with hosted(WALK) as sim:
        yield sim


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape)


def policy_of(sim, model=None, inputs=3, outputs=5, **fields):
    env, model = sim.environment, model or LinearModel(Linear(), numbers(outputs, inputs + 1))
    spreads = np.ones(len(env.action_space.numbers))
    return shail.Policy(env.features, env.action_space, model, spreads=spreads, **fields)


def assert_plays_alike(sim, actor, totals=False):
    env = sim.environment
    episodes = sim.episodes(SEEDS, ["cost", *(() if totals else env.observed)])
    rolled = Rollouts.join(list(sim.client.rollout(env, episodes, saved_form(actor), totals)))
    batches = play_batches(sim.client, env, episodes, actor, 1, totals, lambda steps: None)
    np.testing.assert_equal(vars(rolled), vars(Rollouts.join(list(batches))))


POLY2 = LinearModel(Poly2(np.zeros(3), np.full(3, 4.0)), numbers(5, 10))
KINDS = {
    "drawn": {"sample": True},
    "poly2": {"model": POLY2},
    "tree": {"model": TreeModel(Split(0, 0.5, Leaf(numbers(5)), Leaf(-numbers(5))))},
    "history": {"history": 2, "inputs": 11, "sample": True},
    "repeat": {"repeat": 3, "sample": True},
    "rules": {"never": ("door == 'a' and x > 0", "heat > 0.1")},
    "gates": {"gates": (Gate(1, 40.0),), "outputs": 7, "sample": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_policy_plays_exactly_as_through_play(sim, kind):
    assert_plays_alike(sim, Policies(policy_of(sim, **KINDS[kind])))


def test_each_episode_has_its_own_players_weights(sim):
    actor = Policies(policy_of(sim, POLY2), numbers(3, 5, 10), np.array([2, 0, 2, 1]))
    assert_plays_alike(sim, actor)


@pytest.mark.parametrize("max_batch", [1, 8])
@pytest.mark.parametrize("totals", [False, True])
def test_a_saved_policy_chooses_among_candidates(max_batch, totals, monkeypatch):
    monkeypatch.setattr(single_rollout, "QUICK_SECONDS", 1)
    with hosted(replace(PICK, max_batch=max_batch)) as sim:
        fields = {"candidates": sim.environment.candidates, "sample": True}
        assert_plays_alike(sim, Policies(policy_of(sim, inputs=2, outputs=1, **fields)), totals)


def test_a_reply_has_room_for_its_longest_list_of_candidates(monkeypatch):
    monkeypatch.setattr(single_rollout, "MESSAGE_BYTES", 3000)
    with hosted(PICK) as sim:
        policy = policy_of(sim, inputs=2, outputs=1, candidates=sim.environment.candidates)
        episodes = sim.episodes(SEEDS, sim.environment.observed)
        chunks = list(sim.client.rollout(sim.environment, episodes, saved_form(Policies(policy))))
    assert sum(map(len, chunks)) == len(SEEDS)
    assert max(sum(column.nbytes for column in c.columns.values()) for c in chunks) <= 3000


def test_rules_that_leave_no_action_are_blamed_and_not_the_simulation(sim):
    actor = Policies(policy_of(sim, never=("x != 0 and door >= 0",)))
    with pytest.raises(shail.ShailError, match=r"^The rules forbid every possible action"):
        list(sim.roll_out(sim.episodes(SEEDS, ["cost"]), actor))


def test_a_simulation_that_proves_slow_goes_on_through_play(monkeypatch):
    monkeypatch.setattr(single_rollout, "_SECONDS_OF_GRACE", 0)
    with hosted(WALK, pause=0.005) as sim:
        actor, episodes = Policies(policy_of(sim)), sim.episodes(SEEDS[:2], ["cost"])
        assert sum(map(len, sim.roll_out(episodes, actor))) == 2
        with pytest.raises(NoRolloutError, match="too slow"):
            list(sim.client.rollout(sim.environment, episodes, saved_form(actor)))


def test_saved_policies_are_refused_unless_offered_and_readable(sim):
    def refuse(sim, reason):
        episodes = sim.episodes(SEEDS, ["cost"])
        with pytest.raises(NoRolloutError, match=reason):
            list(sim.client.rollout(sim.environment, episodes, SavedPolicies(b"?")))

    refuse(sim, "unreadable")
    with hosted(WALK, reader=None) as shared:
        assert not shared.environment.rollout_policies
        refuse(shared, "no Rollout for saved policies")

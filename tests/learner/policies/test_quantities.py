"""Whole quantities: "nothing, or about 120" is never 60."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import shail
from hosting import example, hosted
from shail.policies.distributions import Distribution
from shail.policies.files import save_policy
from shail.policies.gates import Gate, find_gates
from shail.solvers.default.solver import solve
from shail.solvers.default.tuning import Tuning
from shail_protocol.actions import ActionPart, ActionSpace

inventory = example("inventory")
ORDER = ActionPart("order", "WHOLE", low=-200, high=200)
GRID = np.array([[units, 0, day] for units in range(20, 190) for day in range(7)], float)


@pytest.fixture(scope="module")
def store():
    with hosted(inventory.store) as sim:
        yield sim


def buyers_pairs(store, change=lambda row: row["action"]):
    rows = [row for seed in (1, 2) for (row,) in inventory.record(seed)]
    features = [{name: row[name] for name in store.environment.feature_names} for row in rows]
    return shail.Demonstrations(features, list(map(change, rows)), sim=store)


def train(store, demos, **more):
    quick = {"method": "il", "policy": "linear", "eval_episodes": 0}
    return shail.train(store, demos, any_units=True, **quick | more).policy


@pytest.mark.parametrize("kind", ["linear", "network"])
def test_orders_are_nothing_or_large(store, kind, tmp_path):
    save_policy(tmp_path / "policy.json", train(store, buyers_pairs(store), policy=kind))
    policy = shail.load_policy(tmp_path / "policy.json")
    orders, units = policy.predict(GRID), GRID[:, 0]
    assert not policy.sample
    assert not orders[units > 100].any()
    assert orders[units < 45].all()
    assert orders[orders > 0].min() > 90


def test_a_category_counts_only_if_the_teacher_heeds_it(store):
    orders = train(store, buyers_pairs(store)).predict(GRID).reshape(-1, 7)
    assert not np.ptp(orders, axis=1).any()
    mondays = buyers_pairs(store, lambda row: 140 * (row["weekday"] == "Mon"))
    assert (train(store, mondays).predict(GRID).reshape(-1, 7) == [140, 0, 0, 0, 0, 0, 0]).all()


def test_the_search_keeps_the_gate_and_the_rules(store):
    demos, rule = buyers_pairs(store), "action + on_hand + on_order > 210"
    solver = partial(solve, tuning=Tuning(searches=("natural gradient",)))
    first = shail.train(store, demos, method=solver, max_steps=1500, eval_episodes=2, never=rule)
    orders = first.replays["policy"].rollouts.actions
    assert orders.shape[1] == 1
    assert orders[orders > 0].min() > 90
    assert train(store, demos, start_from=first).gates == (Gate(0, 0),)
    drawn = replace(first.policy, sample=True).act(GRID, rng=0)
    assert (drawn + GRID[:, 0] <= 210).all()


def test_only_a_value_that_stands_apart_gets_a_gate():
    rng, space = np.random.default_rng(0), ActionSpace((ORDER,))
    tops_up = rng.normal(0, 40, 300).clip(0).round()
    either_way = rng.choice([-1, 0, 1], 300, p=[0.2, 0.6, 0.2]) * rng.normal(90, 9, 300).round()
    assert find_gates(space, tops_up[:, None]) == ()
    assert find_gates(space, np.zeros((9, 1))) == ()
    assert find_gates(space, either_way[:, None]) == (Gate(0, 0),)


def test_a_shut_gate_leaves_its_number_out_of_the_likelihood():
    parts = ActionPart("van", choices=("small", "big")), ActionPart("speed", "REAL"), ORDER
    actions = np.array([[0, 1.0, 0], [1, 2.0, 0], [0, 3.0, 110], [1, 4.0, 150]])
    distribution = Distribution.of(ActionSpace(parts), actions)
    targets = distribution.encode(actions)
    assert distribution.sample(targets, None) == pytest.approx(actions)
    off = targets + np.array([0, 0, 0, 0, 0, 1])
    losses = distribution.log_prob(targets, targets) - distribution.log_prob(off, targets)
    assert losses == pytest.approx([0, 0, 0.5, 0.5])

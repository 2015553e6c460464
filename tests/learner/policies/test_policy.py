"""A loaded policy, against its formula written out one number at a time."""

import json
import math
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

import shail
from shail import Policy, ShailError
from shail.policies.feature_maps import Linear, Poly2, Rbf
from shail.policies.files import save_policy
from shail.policies.models import LinearModel
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Feature

ZONES = ("north", "south", "east")
MIXED = (
    Feature("wait"),
    Feature("zone", "CATEGORICAL", categories=ZONES),
    Feature("floor", "CATEGORICAL", categories=("-1", "4")),
    Feature("load"),
)
PLAIN = tuple(Feature(f"obs{n}") for n in range(4))
KINDS = ["linear", "poly2", "rbf"]


def make_policy(kind, features=MIXED, **fields):
    rng, width = np.random.default_rng(0), sum(len(f.categories) or 1 for f in features)
    scaling = rng.normal(size=width), rng.uniform(0.5, 2, width)
    feature_map = {
        "linear": Linear(),
        "poly2": Poly2(*scaling),
        "rbf": Rbf(*scaling, rng.normal(size=(6, width)), 0.1),
    }[kind]
    weights = rng.normal(size=(3, feature_map(np.zeros((1, width))).shape[1]))
    space = ActionSpace.of_choices(("a", "b", "c"), -1)
    return Policy(features, space, LinearModel(feature_map, weights), **fields)


def make_states(count=200):
    rng = np.random.default_rng(1)
    states = rng.normal(size=(count, 4)).astype(np.float32)
    states[:, 1], states[:, 2] = rng.integers(3, size=count), rng.choice([-1, 4], count)
    legal = rng.random((count, 3)) < 0.5
    legal[np.arange(count), rng.integers(3, size=count)] = True
    return states, legal


def by_formula(stored, state, legal):
    wait, zone, floor, load = state
    inputs = [wait, zone == 0, zone == 1, zone == 2, floor == -1, floor == 4, load]
    phi = stored["feature_map"]
    if phi["kind"] != "linear":
        inputs = [(x - m) / s for x, m, s in zip(inputs, phi["mean"], phi["scale"], strict=True)]
    if phi["kind"] == "rbf":
        inputs += [math.exp(-phi["gamma"] * math.dist(inputs, c) ** 2) for c in phi["centres"]]
    inputs.append(1)
    if phi["kind"] == "poly2":
        inputs = [a * b for i, a in enumerate(inputs) for b in inputs[i:]]
    odds = [
        ok * math.exp(np.dot(row, inputs)) for row, ok in zip(stored["weights"], legal, strict=True)
    ]
    return [value / sum(odds) for value in odds]


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_policy_follows_the_documented_formula(kind, tmp_path):
    save_policy(path := tmp_path / "policy.json", make_policy(kind))
    policy, stored, (states, legal) = (
        shail.load_policy(path),
        json.loads(path.read_text()),
        make_states(),
    )
    expected = [by_formula(stored, *pair) for pair in zip(states.tolist(), legal, strict=True)]
    np.testing.assert_allclose(policy.predict_proba(states, legal), expected, atol=1e-12)
    actions = policy.predict(states, legal)
    np.testing.assert_array_equal(actions, policy.classes_[np.argmax(expected, axis=1)])
    np.testing.assert_array_equal(policy.logits(states), make_policy(kind).logits(states))
    singly = list(map(policy.predict, states, legal, strict=True))
    assert (singly, type(singly[0])) == (actions.tolist(), int)


@pytest.mark.parametrize(
    "state",
    [
        [0.5, "east", 4, 2],
        ["0.5", "East", "4", "2"],
        np.array([0.5, "east", 4, 2]),
        {"load": 2, "zone": "east", "wait": 0.5, "floor": 4, "other": None},
        (0.5, (2, 4), np.array([2.0])),
        np.array([[0.5, 2], [4, 2]]),
    ],
)
def test_one_state_in_any_of_its_forms(state):
    policy = make_policy("linear")
    np.testing.assert_array_equal(policy.logits(state), policy.logits(np.array([0.5, 2, 4, 2])))


def test_many_states_by_name():
    policy, columns = make_policy("rbf"), {"wait": [1, 2], "zone": ["south", "north"]}
    expected = policy.logits([[1, 1, 4, 0], [2, 0, -1, 0]])
    np.testing.assert_array_equal(
        policy.logits(columns | {"floor": [4, -1], "load": [0, 0]}), expected
    )
    np.testing.assert_array_equal(
        policy.logits([[1, "south", 4, 0], [2, "north", -1, 0]]), expected
    )
    assert policy.predict(np.empty((0, 4))).shape == (0,)


def test_a_discrete_observation_is_a_state():
    policy = make_policy("linear", (Feature("obs0", "CATEGORICAL", categories=("0", "1", "2")),))
    expected = (policy.weights[:, :3] + policy.weights[:, 3:]).argmax(axis=0) - 1
    assert [policy.predict(cell) for cell in (0, np.int64(1), 2)] == expected.tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, "west", 4, 0],), "Unknown category of zone 'west'"),
        (([1, 0, 0, 0],), "Unknown category of floor '0'"),
        (([[1, 0, 4, 0], [1, 0.5, 4, 0]],), "state 1: Unknown category of zone '0.5'"),
        (([np.nan, 0, 4, 0],), "Feature wait: 'nan' is not a finite number"),
        (([None, 0, 4, 0],), "Feature wait: 'None'"),
        (([1, 0, 4],), r"shape \(3,\). Give 4 values"),
        (([[1, 0, 4, 0], [1]],), "differ in length"),
        (({"wait": 1},), "lack 'zone'"),
        (([1, 0, 4, 0], [1, 1]), "legal has shape"),
        (([1, 0, 4, 0], [0, 0, 0]), "no legal action"),
        (([[1, 0, 4, 0]] * 2, [[1, 0, 0], [0, 0, 0]]), "no legal action"),
    ],
)
def test_a_bad_state_is_refused(arguments, message):
    with pytest.raises(ShailError, match=message):
        make_policy("linear").predict(*arguments)


def test_a_sampling_policy_draws_legal_actions_by_their_probabilities():
    policy, state, legal = make_policy("linear", sample=True), [0.1, 0, 4, 0.1], [1, 0, 1]
    drawn = policy.act([state] * 20_000, legal, np.random.default_rng(0))
    shares = np.bincount(drawn + 1) / len(drawn)
    np.testing.assert_allclose(shares, policy.predict_proba(state, legal), atol=0.015)
    assert shares[1] == 0 < shares[0] * shares[2]


def test_a_policy_drops_into_a_gymnasium_loop(cartpole_run):
    env, steps, done = gymnasium.make("CartPole-v1"), 0, False
    observation, _ = env.reset(seed=0)
    while not done:
        observation, _, terminated, truncated, _ = env.step(
            cartpole_run.policy.predict(observation)
        )
        steps, done = steps + 1, terminated or truncated
    assert steps > 200


def test_a_fresh_process_needs_only_numpy_and_gives_the_same_probabilities(cartpole_run, tmp_path):
    cartpole_run.save(tmp_path / "run")
    code = (
        "import json, sys, shail\n"
        "probabilities = shail.load_policy('run').predict_proba([0.1, 0.2, 0.01, -0.3]).tolist()\n"
        "print(json.dumps([probabilities, list(sys.modules)]))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)
    probabilities, modules = json.loads(output)
    assert probabilities == cartpole_run.policy.predict_proba([0.1, 0.2, 0.01, -0.3]).tolist()
    assert not {"grpc", "numba", "sklearn", "scipy", "google.protobuf"} & set(modules)

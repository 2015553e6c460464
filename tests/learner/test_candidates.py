"""Choosing among a changing list of candidates, from the simulator to the deployed policy."""

import random
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

import shail
from hosting import example, hosted
from shail import conformance
from shail.data.candidates import Lists
from shail.fitting.lists import ListPairs
from shail.policies.files import save_policy
from shail.problem import Found
from shail_protocol.errors import ShailError
from shail_simulator import Simulation

KINDS = ["van", "bike"]


def day(decide, signal, seed, most=6, fault=""):
    """Send one of a few couriers."""
    rng = random.Random(seed)
    for _ in range(10):
        couriers = [
            {"id": at, "km": rng.uniform(0, 9), "fee": rng.uniform(0, 9), "kind": rng.choice(KINDS)}
            for at in range(rng.randint(1, most))
        ]
        given = {"": couriers, "none": [], "many": couriers[:1] * 1001, "odd": [{"km": 1}]}[fault]
        chosen = couriers[decide({"urgent": rng.random() < 0.5}, candidates=given)]
        signal(paid=chosen["fee"])


COURIERS = Simulation(
    day,
    features={"urgent": bool},
    candidates={"km": float, "fee": float, "kind": KINDS},
    signals=["paid"],
    shaping="-paid",
    horizon=10,
    max_batch=16,
)


def teacher(features, legal, candidates):
    """The nearest if it is urgent, and else the cheapest."""
    costs = np.where(features, candidates[..., 0], candidates[..., 1])
    return np.where(legal, costs, np.inf).argmin(axis=1)


@pytest.fixture(scope="module")
def couriers():
    with hosted(COURIERS) as sim:
        yield sim


def train(sim, demos, **more):
    return shail.train(
        sim, demos, **{"method": "il", "policy": "linear", "eval_episodes": 2} | more
    )


@pytest.fixture(scope="module")
def run(couriers):
    return train(couriers, couriers.demonstrate(200, teacher))


def some_couriers(count, seed=0):
    draws = np.random.default_rng(seed).uniform(0, 9, (count, 2)).tolist()
    return [{"km": km, "fee": fee, "kind": KINDS[at % 2]} for at, (km, fee) in enumerate(draws)]


def test_the_likelihood_is_a_softmax_within_each_list():
    rng = np.random.default_rng(0)
    lists, actions = [rng.normal(size=(k, 3)) for k in (1, 4, 2, 30)], np.array([0, 2, 1, 17])
    pairs, weights = ListPairs.of(Lists.of(lists, None), actions), rng.normal(size=(1, 3))

    def truth(flat, some=range(4)):
        return sum(log_softmax(lists[at] @ flat)[actions[at]] for at in some)

    value, gradient = pairs.log_likelihood_and_gradient(weights)
    assert value == pytest.approx(truth(weights[0]))
    assert gradient[0] == pytest.approx(approx_fprime(weights[0], truth), abs=1e-5)
    stack = pairs[np.array([3, 1])].log_likelihood(np.stack([weights, -weights]))
    assert stack == pytest.approx([truth(weights[0], [3, 1]), truth(-weights[0], [3, 1])])

    rows, legal = pairs.shortlists(np.arange(4), rng)
    assert rows[:, 0].tolist() == [0, 3, 6, 24]
    assert [len(set(r[flags])) for r, flags in zip(rows, legal, strict=True)] == [1, 4, 2, 16]
    assert (rows >= [[0], [1], [5], [7]]).all()
    assert (rows < [[1], [5], [7], [37]]).all()


@pytest.mark.parametrize("kind", ["linear", "network"])
def test_the_state_changes_which_candidate_is_best(couriers, kind, monkeypatch):
    """With enough pairs that some are held out."""
    if kind == "network":
        monkeypatch.setattr("shail.fitting.networks.FEWEST_STEPS", 300)
    policy = train(couriers, couriers.demonstrate(120, teacher), policy=kind).policy
    test = couriers.demonstrate(200, teacher, test=True)
    chosen = policy.predict(test.features, test.legal, candidates=test.candidates)
    assert policy.model.kind == kind
    assert np.mean(chosen == test.actions) > 0.85


@pytest.mark.parametrize("count", [1, 7, 1000])
def test_the_order_of_a_list_changes_nothing(run, count, tmp_path):
    save_policy(tmp_path / "policy.json", run.policy)
    policy, listed = shail.load_policy(tmp_path / "policy.json"), some_couriers(count)
    chosen = policy.predict({"urgent": True}, candidates=listed)
    assert type(chosen) is int
    assert policy.predict([1], candidates=listed[::-1]) == count - 1 - chosen
    both = policy.predict([[1], [1]], candidates=[listed, listed[chosen:]])
    assert both.tolist() == [chosen, 0]
    assert policy.predict_proba([1], candidates=listed).argmax() == chosen


@pytest.mark.parametrize(
    ("features", "candidates", "words"),
    [
        ([1], None, "Pass candidates="),
        ([1], [], "at least one"),
        ([1], [{"km": 1}], "fee"),
        ([1], [{"km": 1, "fee": 2, "kind": "boat"}], "boat"),
        ([1], [{"km": np.nan, "fee": 2, "kind": "van"}], "km"),
        ([[1], [0]], some_couriers(2), "one list for each state"),
    ],
)
def test_predict_refuses_faulty_lists(run, features, candidates, words):
    with pytest.raises(ShailError, match=words):
        run.policy.predict(features, candidates=candidates)


def test_rules_forbid_candidates(couriers):
    rule, demos = 'kind == "bike" and km > 99', couriers.demonstrate(50, teacher)
    policy = train(couriers, demos, never=rule).policy
    far = {"km": 100, "fee": -1e6, "kind": "bike"}
    assert replace(policy, never=()).predict([0], candidates=[far, *some_couriers(3)]) == 0
    assert policy.predict([0], candidates=[far, *some_couriers(3)]) > 0
    with pytest.raises(ShailError, match=r"every candidate in the state \(urgent=0\)"):
        policy.predict([0], candidates=[far])
    with pytest.raises(ShailError, match="drop-forbidden"):
        train(couriers, demos, never="fee > 5")


def test_shaping_reads_the_chosen_candidate(couriers, run):
    found = []

    def solver(problem):
        found.append(problem.returns(problem.start[None], np.arange(3, dtype=np.uint64)))
        yield Found(problem.fits.reference_weights)

    for shaping in "-paid", "-fee", lambda steps: -steps["fee"]:
        train(couriers, run.demonstrations, shaping=shaping, method=solver)
    assert found[0] == pytest.approx(found[1])
    assert found[0] == pytest.approx(found[2])


def test_a_continued_run_starts_from_the_same_scores(couriers, run):
    def solver(problem):
        started = problem.policy(problem.start).predict_proba([1], candidates=some_couriers(9))
        assert started == pytest.approx(run.policy.predict_proba([1], candidates=some_couriers(9)))
        yield Found(problem.fits.reference_weights)

    train(couriers, couriers.demonstrate(60, teacher, seed=5), method=solver, start_from=run)


def test_the_search_improves_on_cloning(couriers):
    """The demonstrations never show a choice of fees, so only the shaping reward can settle it."""
    lists = [[courier | {"fee": 4.0} for courier in some_couriers(3, seed)] for seed in range(8)]
    nearest = [np.argmin([courier["km"] for courier in listed]) for listed in lists]
    demos = shail.Demonstrations([[0], [1]] * 4, nearest, candidates=lists, sim=couriers)
    run = train(
        couriers,
        demos,
        method="shail",
        updates_per_step=0,
        max_steps=4000,
        eval_episodes=30,
        any_units=True,
    )
    assert run.summary.feasible
    assert (
        run.summary.results["policy"].shaping_value > run.summary.results["il"].shaping_value + 10
    )


def test_the_job_shops_dispatcher_is_matched():
    jobshop = example("jobshop")
    with hosted(jobshop.shop) as shop:

        def pairs(seeds):
            logged = [rows for seed in seeds for rows in jobshop.record(seed)]
            lists = [[[row[name] for name in jobshop.shop.candidates] for row in r] for r in logged]
            chosen = [[row["chosen"] for row in rows].index(1) for rows in logged]
            return shail.Demonstrations([len(rows) for rows in logged], chosen, candidates=lists)

        run = train(shop, pairs(range(4)), test_demos=pairs(range(10, 25)), any_units=True)
    assert run.summary.results["policy"].test_accuracy > 0.89


def test_a_reply_is_padded_only_to_its_longest_list(couriers):
    with couriers.play() as stream:
        episodes = couriers.episodes(np.arange(3, dtype=np.uint64), couriers.environment.observed)
        columns = stream.reset(episodes).columns
        counts = [random.Random(seed).randint(1, 6) for seed in range(3)]
        assert columns["legal"].sum(axis=1).tolist() == counts
        assert columns["candidates"].shape == (3, max(counts), 3)
        with pytest.raises(ShailError, match="illegal"):
            stream.step(np.array([0, 0, 999]))


def test_the_adapter_keeps_the_protocol(couriers):
    (checked,) = conformance.check(couriers.client.address)
    assert not [finding for finding in checked.findings if finding.status in ("failed", "warning")]


@pytest.mark.parametrize(
    ("fault", "words"), [("none", "0 candidates"), ("many", "1 to 1,000"), ("odd", "km, fee, kind")]
)
def test_a_simulations_faulty_lists_are_reported(fault, words):
    with (
        hosted(replace(COURIERS, run=lambda *three: day(*three, fault=fault))) as sim,
        pytest.raises(ShailError, match=words),
    ):
        sim.demonstrate(1, teacher)


@pytest.mark.parametrize("setting", [{"history": 2}, {"policy": "tree"}, {"action_repeat": 2}])
def test_settings_that_need_fixed_actions_are_refused(couriers, run, setting):
    with pytest.raises(ShailError, match="does not work with lists"):
        train(couriers, run.demonstrations, **setting)


class Auction(gymnasium.Env):
    """Up to five offers, and no other features."""

    action_space = spaces.Discrete(5)

    def __init__(self, named):
        self.named, column = named, spaces.Box(0, 1, (5,), np.float64)
        offers = spaces.Dict(bid=column, risk=column) if named else spaces.Box(0, 1, (5, 2), float)
        self.observation_space = spaces.Dict(candidates=offers, action_mask=spaces.MultiBinary(5))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.mask[action]
        return self._observe(), 0.0, False, False, {}

    def _observe(self):
        offers, self.mask = self.np_random.random((5, 2)), self.np_random.integers(2, size=5)
        self.mask[self.np_random.integers(5)] = 1
        offers = {"bid": offers[:, 0], "risk": offers[:, 1]} if self.named else offers
        return {"candidates": offers, "action_mask": self.mask.astype(np.int8)}


@pytest.mark.parametrize("named", [True, False])
def test_a_gymnasium_observation_may_have_a_row_for_each_action(named, monkeypatch, tmp_path):
    def highest(features, legal, candidates):
        return np.where(legal, candidates[..., 0], -1).argmax(axis=1)

    spec = gymnasium.envs.registration.EnvSpec(
        "Auction-v0", Auction, max_episode_steps=5, kwargs={"named": named}
    )
    monkeypatch.setitem(gymnasium.registry, "Auction-v0", spec)
    with hosted("gym:Auction-v0") as sim:
        names = [attribute.name for attribute in sim.environment.candidates]
        run = train(sim, sim.demonstrate(60, highest), shaping=names[0])
    assert names == (["bid", "risk"] if named else ["attribute0", "attribute1"])
    run.save(tmp_path / "run")
    policy = shail.load_run(tmp_path / "run").policy
    offers = np.array([[0.2, 0.5], [0.9, 0.5], [0.6, 0.5]])
    assert policy.predict(candidates=offers) == 1
    assert policy.predict(legal=[1, 0, 1], candidates=offers) == 2

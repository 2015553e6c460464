"""The published algorithms, against exact values on a small MDP."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import shail
import small_mdp
from shail.build_problem import build_problem
from shail.fitting.likelihood import Pairs
from shail.policies.distributions import Distribution
from shail.rewards.reward import shaping_reward
from shail.settings import Settings
from shail.simulation.budget import Budget
from shail.solvers.paper.episodes import Lanes
from shail.solvers.paper.methods import PUBLISHED, LineSearch
from shail.solvers.paper.optimizer import Optimum, Tuning
from shail.solvers.paper.updates import ascend_likelihood
from shail_protocol.actions import ActionSpace
from shail_protocol.errors import ShailError

QUICK = Tuning(iterations=6, rl_iterations=6, restarts=3, check_every=3, check_episodes=2)


def noisy_demos(masked=False):
    """In every state the teacher takes action 1 three times in four."""
    states = np.repeat([0, 1, 2], 8)
    actions = np.where(np.arange(24) % 4 > 0, 1, 2 * (masked & (states == 2)))
    legal = small_mdp.LEGAL[states] if masked else None
    return shail.Demonstrations(small_mdp.X[states, None], actions, legal=legal)


def posed(sim, demos, **settings):
    settings = Settings(environment=sim.environment, reference="max-likelihood", **settings)
    return build_problem(sim, demos, shaping_reward(None, sim.environment), settings)


def last_weights(method, problems, tuning=QUICK):
    *_, best = PUBLISHED[method].together(problems, tuning)
    return [found.weights for found in best]


def exact_gradient(problem, weights):
    nudges = 1e-5 * np.eye(weights.size).reshape(-1, *weights.shape)
    up, down = (small_mdp.exact_value(problem.basis.fold(weights + d)) for d in (nudges, -nudges))
    return ((up - down) / 2e-5).reshape(weights.shape)


@pytest.mark.parametrize("masked", [False, True])
def test_olpomdp_follows_the_exact_gradient(masked):
    """With a tiny rate and no discount, an episode's expected update is α·∇V."""
    count, rate = 20_000, 1e-7
    with small_mdp.served(masked) as (sim, _), sim.play() as stream:
        problem = posed(sim, noisy_demos(masked))
        weights = np.random.default_rng(1).normal(0, 0.5, problem.start.shape)
        lanes = np.tile(weights.T, (count, 1, 1))
        totals = Lanes(stream, [problem], count).play(lanes, problem.fresh_seeds(count), rate, 1.0)

    estimates, exact = (lanes.transpose(0, 2, 1) - weights) / rate, exact_gradient(problem, weights)
    margin = 4 * estimates.std(axis=0) / np.sqrt(count)
    assert (abs(estimates.mean(axis=0) - exact) < margin).all()
    assert abs(exact).max() > 10 * margin.max()
    value = small_mdp.exact_value(problem.basis.fold(weights))
    assert totals.mean() == pytest.approx(value, abs=4 * totals.std() / np.sqrt(count))


def test_olpomdp_updates_at_every_step_as_the_pseudocode_does():
    rate, discount = 0.5, 0.7
    with small_mdp.served() as (sim, _), sim.play() as stream:
        problem, seeds = posed(sim, noisy_demos()), np.array([5], np.uint64)
        taken, step = [], stream.step
        stream.step = lambda actions: taken.append(actions) or step(actions)
        lanes = np.zeros((1, 2, 2))
        Lanes(stream, [problem], 1).play(lanes, seeds, rate, discount)

        theta, trace = np.zeros((2, 2)), np.zeros((2, 2))
        state = stream.reset(sim.episodes(seeds, ["features", "gain"])).columns
        for actions in taken:
            pair, state = (
                Pairs(problem.distribution, problem.basis(state["features"]), actions),
                step(actions).columns,
            )
            trace = discount * trace + pair.log_likelihood_and_gradient(theta)[1]
            theta = theta + rate * state["gain"][0] * trace
    assert abs(theta).max() > 0.1
    np.testing.assert_allclose(lanes[0].T, theta)


@given(st.integers(0, 2**32))
def test_the_pass_over_demonstrations_takes_one_gradient_step_for_each_pair(seed):
    rng = np.random.default_rng(seed)
    actions, legal = rng.integers(3, size=9), rng.random((9, 3)) < 0.7
    legal[np.arange(9), actions] = True
    distribution = Distribution.of(ActionSpace.of_choices(("a", "b", "c")), actions)
    pairs = Pairs(
        distribution, rng.normal(size=(9, 4)) * (rng.random((9, 4)) < 0.6), actions, legal
    )
    theta, order, rows = rng.normal(size=(3, 4)), rng.permutation(9), sparse.csr_array(pairs.inputs)
    lanes, inputs = theta.T[None].copy(), (rows.indptr.astype(int), rows.indices.astype(int))
    ascend_likelihood(lanes, (*inputs, rows.data), actions, legal, order, 0.3)
    for pair in order:
        theta = theta + 0.3 * pairs[[pair]].log_likelihood_and_gradient(theta)[1]
    np.testing.assert_allclose(lanes[0].T, theta, atol=1e-12)


def line_search(least_feasible, value, **tuning):
    """The multipliers tried on a black box whose θ is its λ, and the θ that is kept."""
    search, tried = LineSearch(0.0, Tuning(**tuning)), []
    calls, optimum = search.multipliers(), None
    try:
        while True:
            tried.append(asked := calls.send(optimum))
            optimum = Optimum(asked, value(asked), asked - least_feasible, 0.0)
    except StopIteration:
        return tried, search.best and search.best.weights


def test_the_line_search_raises_then_bisects_and_keeps_the_best_feasible():
    settings = {"growth": 2, "bisections": 3}
    assert line_search(5.2, lambda x: -x, **settings) == ([1, 2, 4, 8, 6, 5, 5.5], 5.5)
    assert line_search(5.2, lambda x: x, **settings)[1] == 8  # The first feasible V is kept.
    assert line_search(1e9, lambda x: x, growth=4, most_multiplier=64) == ([1, 4, 16, 64], None)


def careful_paper(problem):
    tuning = Tuning(
        learning_rate=0.005, discount=1, iterations=250, check_episodes=100, check_every=50
    )
    return PUBLISHED["shail-paper"](problem, tuning)


@pytest.mark.parametrize("method", ["shail", careful_paper])
def test_both_solvers_near_the_constrained_optimum_found_by_brute_force(method):
    demos, slack = noisy_demos(), 0.02
    grid = np.zeros((301, 301, 2, 2))
    grid[..., 1, :] = np.stack(np.meshgrid(*[np.linspace(-3, 3, 301)] * 2), axis=-1)
    states = demos.features[:, 0].astype(int) + 1
    likelihoods = np.log(small_mdp.chances(grid)[..., states, demos.actions]).sum(axis=-1)
    floor, values = likelihoods.max() - slack * len(demos), small_mdp.exact_value(grid)
    best, cloned = values[likelihoods >= floor].max(), values.flat[likelihoods.argmax()]
    assert values.max() > best + 0.2 > cloned + 0.4  # The floor binds, and there is room above it.

    with small_mdp.served() as (sim, _):
        options = {"slack": slack, "act": "sample", "policy": "linear", "updates_per_step": 0}
        run = shail.train(sim, demos, method=method, eval_episodes=0, **options)
    found = run.policy.weights
    assert np.log(small_mdp.chances(found)[states, demos.actions]).sum() >= floor - 0.01
    assert small_mdp.exact_value(found) > cloned + 0.7 * (best - cloned)


def test_the_two_special_cases_each_reach_their_own_optimum():
    with small_mdp.served() as (sim, world):
        problem = posed(sim, noisy_demos())
        (imitated,) = last_weights("il-paper", [problem], Tuning())
        assert world.steps == 0
        (reinforced,) = last_weights("rl", [problem], Tuning(learning_rate=0.1, rl_iterations=200))
    assert problem.feasible(imitated)
    assert not problem.feasible(reinforced)
    corners = 50 * np.random.default_rng(0).normal(size=(500, 2, 2))
    best = small_mdp.exact_value(corners).max()
    assert small_mdp.exact_value(problem.basis.fold(reinforced)) > best - 0.3


def test_with_no_feasible_weights_there_is_no_policy():
    def hopeless(problem):
        return PUBLISHED["shail-paper"](problem, Tuning(learning_rate=1e-9, iterations=1))

    with small_mdp.served() as (sim, _), pytest.raises(ShailError, match="no feasible policy"):
        shail.train(sim, noisy_demos(), method=hopeless)


@pytest.mark.parametrize("repeat", [1, 3])
def test_masks_and_step_counts_hold_at_any_batch_size(repeat):
    """The world fails on an illegal action."""
    results = []
    for max_batch in 1, 2, 64:
        with small_mdp.served(masked=True, max_batch=max_batch) as (sim, world):
            problem = posed(sim, noisy_demos(masked=True), action_repeat=repeat)
            results += last_weights("rl", [problem])
        assert problem.budget.steps == world.steps == (6 + 2 * 2) * 3 * small_mdp.HORIZON
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


@pytest.mark.parametrize("max_steps", [0, 30, 101])
def test_max_steps_is_never_exceeded(max_steps):
    with small_mdp.served() as (sim, world), pytest.raises(ShailError, match="max_steps"):
        shail.train(sim, noisy_demos(), method="shail-paper", max_steps=max_steps)
    assert max_steps - small_mdp.HORIZON < world.steps <= max_steps


@pytest.mark.parametrize("features", ["linear", "poly2"])
def test_problems_that_step_together_get_what_they_would_alone(cartpole, features):
    """Their episodes end at different times, and their searches after different numbers of λ."""
    problems = [
        posed(
            cartpole,
            cartpole.demonstrate(pairs, seed=seed),
            seed=seed,
            slack=slack,
            features=features,
        )
        for seed, (pairs, slack) in enumerate([(10, 100), (25, 2)])
    ]
    tuning = Tuning(iterations=2, restarts=2, check_episodes=1, bisections=1, most_multiplier=16)
    together = last_weights("shail-paper", problems, tuning)
    for problem, expected in zip(problems, together, strict=True):
        alone = replace(problem, budget=Budget())
        assert np.array_equal(last_weights("shail-paper", [alone], tuning)[0], expected)
        assert alone.budget.steps == problem.budget.steps


def test_problems_that_step_together_share_round_trips():
    with small_mdp.served() as (sim, world):
        last_weights("rl", [posed(sim, noisy_demos(), seed=seed) for seed in range(5)])
    assert world.round_trips == (6 + 2) * small_mdp.HORIZON

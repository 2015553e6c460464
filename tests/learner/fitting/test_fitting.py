"""The likelihood, L*, the floor and the feature maps, against independent truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import sem, t
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures

from shail import ShailError
from shail.build_problem import build_problem
from shail.common.statistics import Ratio
from shail.fitting import cloning
from shail.fitting.basis import fit_basis
from shail.fitting.likelihood import Pairs
from shail.fitting.regression import maximise_likelihood, regress
from shail.fitting.whitening import Whitening
from shail.policies.distributions import Distribution
from shail.policies.feature_maps import Poly2, Rbf, with_constant
from shail.rewards.reward import shaping_reward
from shail.settings import Settings
from shail_protocol.actions import ActionSpace

seeds = st.integers(0, 2**32)


def choices(count, inputs, actions, legal=None):
    space = ActionSpace.of_choices(tuple(map(str, range(count))))
    return Pairs(Distribution.of(space, actions), inputs, actions, legal)


def noisy_pairs(rng, count=300, actions=3, features=4, masked=False):
    inputs = with_constant(rng.normal(size=(count, features)))
    logits = inputs @ rng.normal(size=(features + 1, actions)) + rng.gumbel(size=(count, actions))
    legal = (rng.random((count, actions)) < 0.6) | np.eye(actions, dtype=bool)[
        np.arange(count) % actions
    ]
    return choices(
        actions,
        inputs,
        np.where(legal | (not masked), logits, -np.inf).argmax(axis=1),
        legal if masked else None,
    )


@given(seeds, st.booleans())
def test_the_gradient_matches_central_differences(seed, masked):
    rng = np.random.default_rng(seed)
    pairs, weights = noisy_pairs(rng, 12, masked=masked), rng.normal(size=(3, 5))
    nudges = 1e-5 * np.eye(15).reshape(15, 3, 5)
    slopes = (
        pairs.log_likelihood(weights + nudges) - pairs.log_likelihood(weights - nudges)
    ) / 2e-5
    np.testing.assert_allclose(
        pairs.log_likelihood_and_gradient(weights)[1].ravel(), slopes, atol=1e-6
    )


def test_the_likelihood_is_scikit_learns():
    pairs = noisy_pairs(np.random.default_rng(0))
    model = LogisticRegression().fit(pairs.inputs[:, :-1], pairs.actions)
    expected = -log_loss(pairs.actions, model.predict_proba(pairs.inputs[:, :-1]), normalize=False)
    assert pairs.log_likelihood(np.c_[model.coef_, model.intercept_]) == pytest.approx(expected)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("actions", [2, 5])
def test_the_best_likelihood_is_the_true_optimum(actions, masked):
    pairs = noisy_pairs(np.random.default_rng(1), actions=actions, masked=masked)
    best = minimize(
        lambda flat: -pairs.log_likelihood(flat.reshape(actions, 5)), np.zeros(5 * actions)
    )
    fits = cloning.fit(pairs, "max-likelihood", 0.01)
    assert fits.best_log_likelihood == pytest.approx(-best.fun, abs=0.001 * len(pairs))
    assert fits.floor == pytest.approx(fits.best_log_likelihood - 3)


def test_repeated_pairs_count_as_often_as_they_occur():
    rng = np.random.default_rng(0)
    pairs = noisy_pairs(rng, 60)[rng.geometric(0.05, 25_000) % 60]

    def plain_fit(inverse_penalty):
        model = LogisticRegression(alpha=1 / inverse_penalty, tol=1e-8)
        model.fit(pairs.inputs[:, :-1], pairs.actions)
        return np.c_[model.coef_, model.intercept_]

    penalised = regress(pairs, LogisticRegression(alpha=1000, tol=1e-8))
    np.testing.assert_allclose(penalised, plain_fit(0.001), atol=1e-4)
    assert pairs.log_likelihood(maximise_likelihood(pairs)) == pytest.approx(
        pairs.log_likelihood(plain_fit(np.inf)), abs=0.1
    )


def test_contradictions_in_separable_pairs_cost_exactly_their_entropy():
    inputs = with_constant(np.array([[-2.0], [-1], [0], [0], [0], [1], [2]]))
    fits = cloning.fit(choices(4, inputs, np.array([0, 0, 0, 2, 2, 2, 2])), "auto", 0.01)
    assert fits.best_log_likelihood == pytest.approx(np.log(1 / 3 * (2 / 3) ** 2), abs=0.007)


def test_separable_pairs_have_a_best_likelihood_of_zero():
    inputs = with_constant(np.array([[-1], [-1e-3], [1e-3], [1]]))
    assert (
        cloning.fit(choices(2, inputs, np.array([0, 0, 1, 1])), "auto", 0.01).best_log_likelihood
        == 0
    )


def test_auto_leaves_the_papers_floor_only_where_it_overfits(handwriting, cartpole):
    def reference(sim, count):
        demos = sim.demonstrate(count)
        pairs = choices(len(sim.environment.actions), with_constant(demos.features), demos.actions)
        return cloning.fit(pairs, "auto", 0.01).reference

    assert reference(handwriting, 1000) == "cross-validated"
    assert reference(handwriting, 99) == "max-likelihood"
    noisy = noisy_pairs(np.random.default_rng(0), 2000)
    assert cloning.fit(noisy, "auto", 0.01).reference == "max-likelihood"


def test_a_published_method_keeps_the_papers_floor_even_where_it_overfits(handwriting):
    settings = Settings(environment=handwriting.environment, method="il-paper")
    shaping = shaping_reward(None, handwriting.environment)
    problem = build_problem(handwriting, handwriting.demonstrate(1000), shaping, settings)
    assert problem.fits.reference == "max-likelihood"


@given(seeds, st.integers(1, 30), st.sampled_from([1e-6, 0.1]))
def test_whitening_keeps_logits(seed, count, ridge):
    rng = np.random.default_rng(seed)
    whitening = Whitening(with_constant(rng.normal(size=(count, 6)) * np.logspace(-3, 3, 6)), ridge)
    inputs, weights = with_constant(rng.normal(size=(5, 6))), rng.normal(size=(3, 7))
    whitened = whitening.weights(weights)
    np.testing.assert_allclose(whitening.inputs(inputs) @ whitened.T, inputs @ weights.T, atol=1e-3)
    np.testing.assert_allclose(whitening.restore(whitened), weights, atol=1e-3)


def test_the_feature_maps_are_scikit_learns():
    rng = np.random.default_rng(0)
    features, centres, mean, scale = *rng.normal(size=(2, 9, 3)), rng.random(3), 1 + rng.random(3)
    z = (features - mean) / scale
    np.testing.assert_allclose(
        np.sort(Poly2(mean, scale)(features)), np.sort(PolynomialFeatures().fit_transform(z))
    )
    expected = with_constant(np.c_[z, rbf_kernel(z, centres, gamma=0.3)])
    np.testing.assert_allclose(Rbf(mean, scale, centres, 0.3)(features), expected)


def test_the_rbf_basis_reproduces_its_kernel_on_the_centres():
    states = np.random.default_rng(0).normal(size=(30, 4))
    basis = fit_basis("rbf", states, np.random.default_rng(0))
    rbf, found = basis.feature_map, basis(states)[:, 4:-1]
    kernel = rbf_kernel((states - rbf.mean) / rbf.scale, gamma=rbf.gamma)
    np.testing.assert_allclose(rbf.gamma * found @ found.T, kernel, atol=1e-8)


def test_a_basis_on_many_blocks_of_states_is_standardised():
    rng = np.random.default_rng(0)
    states = np.sort(rng.random((600_000, 4)), axis=0)
    states[:-1, 0] = states[:-1, 0].round()  # Only the last block shows that this is no flag.
    expected = with_constant((states - states.mean(axis=0)) / states.std(axis=0))
    found = fit_basis("linear", states, rng)(states)
    assert np.abs(found - expected).max() < 1e-9


@given(seeds, st.integers(2, 60))
def test_a_running_mean_has_students_interval(seed, count):
    values, mean = 1e6 + np.random.default_rng(seed).normal(size=count), Ratio()
    for part in np.array_split(values, 2):
        mean.add(part, np.ones(len(part)))
    assert mean.value == pytest.approx(values.mean())
    assert mean.interval == pytest.approx(t.ppf(0.975, count - 1) * sem(values), rel=1e-5)


@pytest.mark.parametrize("masked", [False, True])
def test_merged_pairs_give_the_same_likelihood_gradient_and_accuracy(masked):
    rng = np.random.default_rng(0)
    actions, weights = rng.integers(3, size=30_000), rng.normal(size=(3, 4))
    legal = (rng.random((30_000, 3)) < 0.5) | np.eye(3, dtype=bool)[actions]
    pairs = choices(3, rng.integers(2, size=(30_000, 4)) * 1.0, actions, legal if masked else None)
    merged = pairs.merged()
    assert len(merged) == 16 * 3 * (4 if masked else 1)
    for ours, theirs in zip(
        (*merged.log_likelihood_and_gradient(weights), merged.mean(merged.agreement(weights))),
        (*pairs.log_likelihood_and_gradient(weights), pairs.mean(pairs.agreement(weights))),
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(("kind", "size"), [("linear", 1e200), ("poly2", 1e140), ("poly2", 1e200)])
def test_a_feature_that_runs_away_is_named_and_not_left_to_overflow(cartpole, kind, size):
    features = cartpole.demonstrate(20).features
    basis = fit_basis(kind, features, np.random.default_rng(0))
    with pytest.raises(ShailError, match="runs away"):
        basis(features * size)

"""Cloning of numbers and of networks, and the choice among kinds."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from shail import ShailError
from shail.fitting.baseline import fit_baseline
from shail.fitting.basis import require_room
from shail.fitting.likelihood import Pairs
from shail.fitting.networks import Scaling, fit_network, new_network
from shail.fitting.regression import regress_numbers
from shail.policies.distributions import Distribution
from shail.policies.feature_maps import with_constant
from shail_protocol.actions import ActionPart, ActionSpace

PUSH = ActionSpace((ActionPart("push", "REAL", low=-1, high=1),))
SWITCH = ActionSpace.of_choices(("off", "on"))
STATES = np.random.default_rng(0).normal(size=(400, 2))


def pairs_of(space, inputs, actions):
    return Pairs(Distribution.of(space, actions), inputs, actions)


def test_numbers_within_their_bounds_get_scikit_learns_ridge():
    actions = np.tanh(STATES @ [[0.3], [0.1]])
    pairs = pairs_of(PUSH, with_constant(STATES), actions)
    expected = Ridge(5).fit(STATES, pairs.targets).predict(STATES)
    np.testing.assert_allclose(pairs.products(regress_numbers(pairs, 5)).ravel(), expected.ravel())


def test_a_teacher_who_saturates_has_its_true_slope_found():
    pairs = pairs_of(PUSH, with_constant(STATES), (STATES @ [[3], [0]]).clip(-1, 1))
    weights = regress_numbers(pairs, 1e-6)
    assert weights[0, 0] * pairs.distribution.scale[0] == pytest.approx(3, rel=0.01)
    best = minimize(lambda flat: -pairs.log_likelihood(flat[None]), np.zeros(3))
    assert pairs.log_likelihood(weights) == pytest.approx(-best.fun, abs=0.01)


def test_a_network_gives_the_same_outputs_in_any_units():
    rng, distribution = np.random.default_rng(1), Distribution(PUSH, *np.array([[0.2], [0.3], [1]]))
    network = new_network(2, 1, rng)
    network.weights[:], network.layers[-1][0][:] = rng.normal(size=(1, 3)), rng.normal(size=(64, 1))
    scaling = Scaling(np.array([1.7e9, -3]), np.array([100, 0.01]))
    model = scaling.model(network, distribution)
    outputs = model(STATES * scaling.scale + scaling.mean)
    np.testing.assert_allclose(outputs, 0.2 + 0.3 * network(STATES), atol=1e-5)
    np.testing.assert_allclose(
        scaling.network(model, distribution)(STATES), network(STATES), atol=1e-4
    )


def test_held_out_pairs_stop_a_network_before_it_has_learnt_the_noise():
    rng = np.random.default_rng(0)
    truth = (STATES[:, 0] * STATES[:, 1] > 0).astype(int)
    noisy = np.where(rng.random(400) < 0.25, 1 - truth, truth)
    fit = fit_network(pairs_of(SWITCH, STATES, noisy), rng)
    chosen = fit.model(STATES).argmax(axis=1)
    assert np.mean(chosen == truth) > 0.85 > np.mean(chosen == noisy)


@pytest.mark.parametrize(("bend", "is_plain"), [(0, True), (1, False)])
def test_cloning_leaves_a_straight_line_only_for_a_teacher_who_does(bend, is_plain):
    def teacher(states):
        return (states[:, 0] > bend * (states[:, 1] ** 2 - 1)).astype(int)

    baseline = fit_baseline(
        pairs_of(SWITCH, STATES, teacher(STATES)), "auto", "linear", "auto", 0.01, 0
    )
    model, fresh = baseline.model(baseline.cloned), np.random.default_rng(1).normal(size=(1000, 2))
    assert (model.kind == "linear" and model.is_plain) == is_plain
    assert np.mean(model(fresh).argmax(axis=1) == teacher(fresh)) > 0.95


def test_a_few_pairs_do_not_excuse_a_huge_basis():
    with pytest.raises(ShailError, match="12,507,501 poly2 inputs"):
        require_room("poly2", 5, 5000, 2)

"""Distributions and histories, against SciPy, central differences and a plain loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy, norm

from shail.policies.distributions import Distribution, random_noise
from shail.policies.history import History
from shail_protocol.actions import ActionPart, ActionSpace

SPACE = ActionSpace(
    (
        ActionPart("push", "REAL", low=-2, high=2),
        ActionPart("gear", choices=("a", "b", "c")),
        ActionPart("drift", "REAL"),
    )
)
MIXED = Distribution(SPACE, np.array([0.5, 10]), np.array([0.5, 4]), np.array([0.4, 0.8]))
seeds = st.integers(0, 2**32)


def some_actions(rng, count):
    pushes = rng.normal(0, 2, count).clip(-2, 2)
    return np.column_stack([pushes, rng.integers(3, size=count), rng.normal(10, 4, count)])


def test_the_log_probability_is_scipys_less_a_constant():
    outputs, action = np.array([[0.3, -1, 2, 1.0, -0.5]]), np.array([[1.5, 2, 7.0]])
    means, spreads = np.array([1.0, 8.0]), np.array([0.2, 3.2])
    numbers = norm.logpdf([1.5, 7], means, spreads) - norm.logpdf(0, 0, spreads)
    expected = np.log(softmax(outputs[0, :3])[2]) + numbers.sum()
    assert MIXED.log_prob(outputs, MIXED.encode(action)) == pytest.approx([expected])


def test_going_beyond_a_bound_that_the_teacher_was_at_is_no_error():
    at_bound, outputs = MIXED.encode(np.array([[2.0, 0, 10]])), np.zeros((3, 5))
    outputs[:, 3] = 3, 30, 2
    exact, beyond, short = MIXED.log_prob(outputs, at_bound)
    assert exact == beyond > short


@given(seeds)
def test_the_score_and_the_fisher_product_match_central_differences(seed):
    rng = np.random.default_rng(seed)
    outputs, change = rng.normal(size=(2, 6, 5))
    actions, step = MIXED.encode(some_actions(rng, 6)), 1e-6 * change
    rise = MIXED.log_prob(outputs + step, actions) - MIXED.log_prob(outputs - step, actions)
    np.testing.assert_allclose(
        (MIXED.score(outputs, actions) * step).sum(axis=1), rise / 2, atol=1e-11
    )

    inside = MIXED.encode(np.tile([0.0, 1, 10], (6, 1)))
    turn = MIXED.score(outputs - step, inside) - MIXED.score(outputs + step, inside)
    np.testing.assert_allclose(MIXED.fisher_product(outputs, change), turn / 2e-6, atol=1e-6)


def test_many_parts_act_as_each_does_alone():
    parts = (ActionPart(f"part{at}", choices=tuple("abc"[:n])) for at, n in enumerate([3, 3, 2, 3]))
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=(5, 4))
    whole = Distribution.of(ActionSpace(tuple(parts)), codes)
    outputs, others = rng.normal(size=(2, 2, 5, 11))
    actions = whole.encode(codes)

    def each(method, *arguments):
        return [getattr(part, method)(outputs, *arguments) for part in whole.choices]

    pairs = [
        (whole.log_prob(outputs, actions), sum(each("log_prob", actions))),
        (whole.kl(outputs, others), sum(each("kl", others))),
        (whole.agreement(outputs, actions), np.mean(each("agreement", actions), axis=0)),
        (whole.mean(outputs), np.concat(each("mean"), axis=-1)),
        (whole.score(outputs, actions), np.concat(each("score", actions), axis=-1)),
        (whole.fisher_product(outputs, others), np.concat(each("fisher_product", others), axis=-1)),
    ]
    for together, alone in pairs:
        np.testing.assert_allclose(together, alone)
    centred = whole.centred(outputs.swapaxes(1, 2)).swapaxes(1, 2)
    np.testing.assert_allclose(whole.mean(centred), whole.mean(outputs))
    np.testing.assert_allclose(np.add.reduceat(centred, [0, 3, 6, 8], axis=-1), 0, atol=1e-12)


def test_the_divergence_of_choices_is_scipys():
    ours, theirs = np.array([[1.0, 0, -2, 0, 0], [0, 3, 1, 0, 0]])
    assert MIXED.kl(ours, theirs) == pytest.approx(entropy(softmax(ours[:3]), softmax(theirs[:3])))


def test_drawn_actions_have_the_stated_chances_and_spreads():
    outputs = np.tile([1.0, 0, -1, 2.5, 0], (20_000, 1))
    drawn = MIXED.sample(outputs, random_noise(SPACE, np.random.default_rng(0), (20_000,)))
    np.testing.assert_allclose(
        np.bincount(drawn[:, 1].astype(int)) / 20_000, softmax([1, 0, -1]), atol=0.01
    )
    assert np.mean(drawn[:, 0] == 2) == pytest.approx(norm.sf(2, 1.75, 0.2), abs=0.01)
    assert norm.fit(drawn[:, 2]) == pytest.approx((10, 3.2), abs=0.1)


@given(seeds, st.integers(1, 4), st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_a_history_of_many_episodes_is_that_of_each_step_by_step(seed, length, lengths):
    rng, history = np.random.default_rng(seed), History(SPACE, length)
    states, actions = rng.normal(size=(sum(lengths), 2)), some_actions(rng, sum(lengths))
    starts, expected = np.concatenate([np.arange(n) == 0 for n in lengths]), []
    for row, state in enumerate(states):
        is_first = starts[row]
        expected.append(
            history.first(state)
            if is_first
            else history.next(expected[-1], actions[row - 1], state)
        )
    found = history.of_episodes(states, actions, starts)
    np.testing.assert_array_equal(found, expected)
    assert found.shape[1] == len(history.names(["x", "y"]))
    assert not found[starts, 2:].any()

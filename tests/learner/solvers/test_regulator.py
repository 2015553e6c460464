"""The regulator, against linear systems whose truth is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shail
from shail.fitting.likelihood import Pairs
from shail.problem import Experience
from shail.solvers.default.regulator import Dynamics, fit_dynamics, regulators

SEEDS = st.integers(0, 2**32 - 1)


def random_system(rng, size=3, actions=3):
    drift = np.eye(size + 1)
    drift[:-1] += rng.normal(0, 0.1, (size, size + 1))
    pushes = np.pad(rng.normal(size=(actions, size)), ((0, 0), (0, 1)))
    return Dynamics(drift, pushes - pushes.mean(axis=0))


def experience_of(system, rng, bend=lambda state: state, episodes=10):
    states, actions = [], rng.integers(len(system.pushes), size=episodes * 12)
    for taken in actions.reshape(episodes, -1):
        state = np.append(rng.normal(size=len(system.drift) - 1), 1)
        for action in taken:
            states.append(state)
            state = np.append(bend(system.drift @ state + system.pushes[action])[:-1], 1)
    lengths = np.full(episodes, 12)
    return Experience(Pairs(np.array(states), actions), np.zeros(len(actions)), lengths)


@given(SEEDS)
@settings(max_examples=20)
def test_a_linear_system_is_recovered_across_the_ends_of_episodes(seed):
    rng = np.random.default_rng(seed)
    system = random_system(rng)
    for found, true in zip(fit_dynamics(experience_of(system, rng), 3), system, strict=True):
        np.testing.assert_allclose(found, true, atol=1e-8)


def test_there_is_no_model_of_bent_motion_of_few_steps_or_of_an_action_never_taken():
    rng = np.random.default_rng(0)
    system = random_system(rng)
    assert fit_dynamics(experience_of(system, rng, lambda state: np.sin(3 * state)), 3) is None
    assert fit_dynamics(experience_of(system, rng, episodes=2), 3) is None
    assert fit_dynamics(experience_of(system, rng), 4) is None


@given(SEEDS)
@settings(max_examples=20)
def test_logits_differ_as_the_costs_to_go_that_value_iteration_finds(seed):
    rng, discount = np.random.default_rng(seed), 0.9
    drift, pushes = system = random_system(rng)
    costs, goal = rng.lognormal(size=3), rng.normal(size=3)
    offset, to_go = np.column_stack([np.eye(3), -goal]), np.zeros((4, 4))
    for _ in range(500):
        later = discount * to_go
        gain = np.linalg.solve(np.eye(3) + pushes @ later @ pushes.T, pushes @ later @ drift)
        moved = drift - pushes.T @ gain
        to_go = offset.T * costs @ offset + gain.T @ gain + moved.T @ later @ moved

    state = np.append(rng.normal(size=3), 1)
    worth = np.array([-discount * after @ to_go @ after for after in drift @ state + pushes])
    logits = regulators(system, costs, goal[None], discount)[0] @ state
    np.testing.assert_allclose(logits, worth - worth.mean(), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_ten_pairs_and_a_few_episodes_balance_the_pole(cartpole, seed):
    demos = cartpole.demonstrate(10, seed=seed)
    summary = shail.train(cartpole, demos, max_steps=3500, eval_episodes=50, seed=seed).summary
    assert summary.results["policy"].episode_length == 500
    assert summary.results["il"].episode_length < 250
    assert summary.results["policy"].train_accuracy == 1

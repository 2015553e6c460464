"""The default solver's critic, against recursions and an exact small MDP."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from shail.fitting.likelihood import Pairs
from shail.policies.distributions import Distribution
from shail.problem import Experience
from shail.solvers.default.critic import DISCOUNT, LinearCritic, tree_backup
from shail_protocol.actions import ActionSpace


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_tree_backup_follows_its_recursion_within_each_episode(lengths, seed):
    rng, count = np.random.default_rng(seed), sum(lengths)
    actions, rewards = rng.integers(3, size=count), rng.normal(size=count)
    values, policy = rng.normal(size=(3, count)), softmax(rng.normal(size=(3, count)), axis=0)

    expected = rewards.copy()
    for step in reversed(range(count)):
        if step + 1 not in np.cumsum(lengths):
            following = values[:, step + 1].copy()
            following[actions[step + 1]] = expected[step + 1]
            expected[step] += DISCOUNT * policy[:, step + 1] @ following

    experience, taken = Experience(None, rewards, np.array(lengths)), (actions, np.arange(count))
    found = tree_backup(experience, values[taken], (values * policy).sum(axis=0), policy[taken])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_critic_learns_one_policys_advantages_from_anothers_episodes():
    rng, states, actions, horizon = np.random.default_rng(0), 3, 2, 500
    leads_to, reward = np.array([[1, 2], [2, 0], [0, 0]]), rng.normal(size=(states, actions))
    weights = 2 * rng.normal(size=(actions, states))
    policy, exact = softmax(weights.T, axis=1), np.zeros((states, actions))
    for _ in range(300):
        exact = reward + DISCOUNT * (policy * exact).sum(axis=1)[leads_to]

    critic = LinearCritic(actions, states)
    for _ in range(20):
        taken, visited = rng.integers(actions, size=horizon), [0]
        for action in taken[:-1]:
            visited.append(leads_to[visited[-1], action])
        pairs = Pairs(
            Distribution.of(ActionSpace.of_choices(("a", "b")), taken),
            np.eye(states)[visited],
            taken,
        )
        batch = Experience(pairs, reward[visited, taken], np.array([horizon]))
        found = critic.learn(batch, weights, ridge=1e-6)
    np.testing.assert_allclose(found.T, exact - exact.mean(axis=1, keepdims=True), atol=0.05)

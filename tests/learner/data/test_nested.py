"""A Dict observation goes in as the simulator gives it."""

import numpy as np
import pytest
from test_readers_arrays import CHASE

from shail import Demonstrations, ShailError
from shail.policies.encoding import Encoding

numbers = Encoding(CHASE.environment.features).numbers
ONE = {"mission": "fetch", "goal": 3, "pos": np.float32([1, 2])}
OTHER = {"pos": [4, 5], "goal": np.array([6])}
ROWS = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    "state", [ONE, {"goal": 3, "pos1": 2, "pos0": 1}, {"obs2": 3, "obs0": 1, "obs1": 2}]
)
def test_one_state_by_keys_names_or_aliases(state):
    assert numbers(state).tolist() == ROWS[0]


@pytest.mark.parametrize("count", [1, 2])
def test_states_in_a_list_or_batched(count):
    batch = {"goal": np.array([3, 6])[:count], "pos": np.array([[1, 2], [4, 5]])[:count]}
    for states in [ONE, OTHER][:count], batch:
        assert numbers(states).tolist() == ROWS[:count]
        assert Demonstrations(states, [0] * count, sim=CHASE).features.tolist() == ROWS[:count]


@pytest.mark.parametrize(
    ("state", "message"),
    [({"pos": [1, 2]}, "lack 'goal'"), (ONE | {"pos": [1, 2, 3]}, r"do not fit.*pos \(2\)")],
)
def test_a_state_that_does_not_fit_is_refused(state, message):
    with pytest.raises(ShailError, match=message):
        numbers(state)

"""`shail.record` finds masks wherever the simulator does."""

import gymnasium

import shail


class Listing(gymnasium.Wrapper):
    """Allows only the second action, and says so with a list."""

    def reset(self, **keywords):
        return super().reset(**keywords)[0], {"legal_actions": [1]}

    def step(self, action):
        return *super().step(action)[:4], {"legal_actions": [1]}


def test_a_list_of_legal_actions_reaches_the_teacher_and_the_pairs():
    env = Listing(gymnasium.make("CartPole-v1"))
    demos = shail.record(env, lambda _, legal: min(legal), 3)
    assert demos.actions.tolist() == [1, 1, 1]
    assert demos.legal.tolist() == [[False, True]] * 3

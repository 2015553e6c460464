"""The inputs of a policy that also sees the states and actions before the present one."""

from dataclasses import dataclass

import numpy as np

from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import Actions, Flags, Floats


@dataclass(frozen=True)
class History:
    """The state, and then for each of the last `length` − 1 decisions, newest first: how the state
    changed, and the action as `ActionSpace.one_hot` gives it. Before an episode's start all is 0.

    Changes say the same as earlier states would, but are not near copies of the present one.
    """

    space: ActionSpace
    length: int = 1

    def size(self, state_size: int) -> int:
        return state_size + (self.length - 1) * (state_size + self.space.width)

    def first(self, states: Floats) -> Floats:
        """The inputs at the start of episodes, from states (..., d)."""
        if self.length == 1:
            return states
        inputs = np.zeros((*states.shape[:-1], self.size(states.shape[-1])), states.dtype)
        inputs[..., : states.shape[-1]] = states
        return inputs

    def next(self, inputs: Floats, actions: Actions, states: Floats) -> Floats:
        """The inputs after these actions have led from `inputs` to `states`."""
        if self.length == 1:
            return states
        size = states.shape[-1]
        step = states - inputs[..., :size], self.space.one_hot(actions)
        older = inputs[..., size : -(size + self.space.width)]
        return np.concatenate([states, *step, older], axis=-1, dtype=states.dtype)

    def of_episodes(self, states: Floats, actions: Actions, starts: Flags) -> Floats:
        """For consecutive states, the action taken in each, and which of them start an episode."""
        if self.length == 1:
            return states
        step = np.hstack([np.diff(states, axis=0), self.space.one_hot(actions[: len(states) - 1])])
        blocks, within = [states], ~starts[1:, None]
        for _ in range(self.length - 1):
            blocks.append(np.vstack([np.zeros(step.shape[1]), np.where(within, step, 0)]))
            step = blocks[-1][:-1]
        return np.hstack(blocks)

    def names(self, state_names: list[str]) -> list[str]:
        space = self.space
        choices = (space.parts[at] for at in space.choices)
        actions = [f"{part.name}={choice}" for part in choices for choice in part.choices]
        step = [f"change of {name}" for name in state_names] + actions
        step += [space.names[at] for at in space.numbers]
        return state_names + [f"{name}, {k} back" for k in range(1, self.length) for name in step]

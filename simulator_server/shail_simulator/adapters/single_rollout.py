"""`Rollout` for simulators so quick that a round trip would cost far more than a step."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np

from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.acting import choose, draw_noise, perceptron
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import TRUNCATED, Episodes, Floats, LinearPolicies, Rollouts, Seeds
from shail_protocol.errors import UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.single import Single, SingleWorld, checked_column, discard

QUICK_SECONDS = 0.0003
"""A step that takes longer gains little from `Rollout`."""
STEPS_A_JOB = 5000
"""A job, which fills one reply, takes at most this many steps, or else one longer episode."""
_NOISE_BLOCK = 128


def can_roll_out(world: SingleWorld, seconds_a_step: float) -> bool:
    """A reply holds whole episodes, so the longest must fit one, well within its deadline."""
    environment = world.environment
    columns = *environment.observed, *environment.signal_names
    return (
        seconds_a_step < QUICK_SECONDS
        and seconds_a_step * environment.horizon < REPLY_SECONDS / 4
        and _episodes_a_reply(world, columns, environment.horizon) > 0
        and not environment.extras
    )


def _episodes_a_reply(world: SingleWorld, columns: tuple[str, ...], horizon: int) -> int:
    action_bytes = 8 * len(world.environment.action_space.parts)
    return MESSAGE_BYTES // ((horizon + 1) * (world.row_bytes(columns) + action_bytes))


class RollingWorld(SingleWorld):
    serial = True  # Threads of plain Python would only fight over the interpreter anyway.

    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        assert policies, "A hosted environment has no experts."
        fitting = _episodes_a_reply(self, episodes.columns, episodes.horizon)
        size = max(min(STEPS_A_JOB // episodes.horizon, fitting), 1)
        for start in range(0, len(episodes), size):
            part = slice(start, start + size)
            yield partial(self._roll_out, episodes[part], policies[part], totals)

    def _roll_out(self, episodes: Episodes, policies: LinearPolicies, totals: bool) -> Rollouts:
        with blamed_on(self.environment.name):
            single = self.borrow()
            try:
                played = [
                    self._play(single, episodes[k : k + 1], weights, policies, totals)
                    for k, weights in enumerate(policies.weights[policies.players])
                ]
            except Exception:
                discard([single])
                raise
        self.give_back([single])
        return Rollouts.join(played)

    def _play(
        self,
        single: Single,
        episode: Episodes,
        weights: Floats,
        policies: LinearPolicies,
        totals: bool,
    ) -> Rollouts:
        """One episode. This is the inner loop, so it calls NumPy as seldom as it can."""
        environment, names, read = self.environment, episode.columns, single.read
        signals = [name for name in names if name in environment.signal_names]
        rows: dict[str, list[Any]] = {name: [] for name in environment.observed}
        rows |= {name: [0.0] for name in signals}
        space, layers, spreads = environment.action_space, policies.layers, policies.spreads
        is_single_choice, actions = space.is_single_choice, list[Any]()
        inputs, legal, ending = np.ones(weights.shape[1]), None, 0
        features = inputs[:-1]  # A view. The last input stays 1.

        single.reset(int(episode.seeds[0]))
        for noise in _noises(space, episode.seeds) if policies.sample else repeat(None):
            rows["features"].append(state := np.array(read("features")).ravel())
            if environment.legal:
                rows["legal"].append(legal := read("legal"))
            if ending or len(actions) == episode.horizon or len(state) != len(features):
                break  # `checked_column` reports a state of the wrong width.
            if legal is not None and not space.has_choice(legal):
                raise UserCodeError("A running episode has no legal action. Allow one.")
            features[...] = state
            outputs = weights.dot(inputs)
            if layers:
                outputs += perceptron(layers, features)
            actions.append(action := choose(space, outputs, legal, noise, spreads))
            ending = single.step(int(action) if is_single_choice else action)
            for name in signals:
                rows[name].append(read(name))

        found = {name: checked_column(environment, name, rows[name], len(actions)) for name in rows}
        return Rollouts(
            np.array([len(actions)]),
            np.array([ending or TRUNCATED], np.uint8),
            {name: found[name].sum(keepdims=True) if totals else found[name] for name in names},
            None if totals else np.array(actions, np.int32 if is_single_choice else np.float64),
        )


def _noises(space: ActionSpace, seed: Seeds) -> Iterator[Floats]:
    """A policy's noise for one step after another, drawn a block at a time."""
    for start in count(0, _NOISE_BLOCK):
        yield from draw_noise(space, seed, np.arange(start, start + _NOISE_BLOCK))

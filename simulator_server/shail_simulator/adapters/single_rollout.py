"""`Rollout` for simulators so quick that a round trip would cost far more than a step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.acting import choose_actions, draw
from shail_protocol.episodes import TRUNCATED, Episodes, Floats, LinearPolicies, Rollouts
from shail_protocol.errors import UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.single import Single, SingleWorld, checked_column, discard

QUICK_SECONDS = 0.0003
"""A step that takes longer gains little from `Rollout`."""
STEPS_A_JOB = 5000
"""A job, which fills one reply, takes at most this many steps, or else one longer episode."""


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
    action_bytes = 4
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
                    self._play(single, episodes[k : k + 1], weights, policies.sample, totals)
                    for k, weights in enumerate(policies.weights[policies.players])
                ]
            except Exception:
                discard([single])
                raise
        self.give_back([single])
        return Rollouts.join(played)

    def _play(
        self, single: Single, episode: Episodes, weights: Floats, sample: bool, totals: bool
    ) -> Rollouts:
        """One episode. This is the inner loop, so it calls NumPy as seldom as it can."""
        environment, names, read = self.environment, episode.columns, single.read
        signals = [name for name in names if name in environment.signal_names]
        rows: dict[str, list[Any]] = {name: [] for name in environment.observed}
        rows |= {name: [0.0] for name in signals}
        actions: list[int] = []
        times = np.arange(episode.horizon)
        draws = draw(episode.seeds, times).tolist() if sample else [None] * len(times)
        inputs, legal, ending = np.ones(weights.shape[1]), None, 0
        features = inputs[:-1]  # A view. The last input stays 1.

        single.reset(int(episode.seeds[0]))
        for chance in *draws, None:
            rows["features"].append(state := np.array(read("features")).ravel())
            if environment.legal:
                rows["legal"].append(legal := read("legal"))
            if ending or len(actions) == episode.horizon or len(state) != len(features):
                break  # `checked_column` reports a state of the wrong width.
            if legal is not None and not legal.any():
                raise UserCodeError("A running episode has no legal action. Allow one.")
            features[...] = state
            actions.append(action := int(choose_actions(weights.dot(inputs), legal, chance)))
            ending = single.step(action)
            for name in signals:
                rows[name].append(read(name))

        found = {name: checked_column(environment, name, rows[name], len(actions)) for name in rows}
        return Rollouts(
            np.array([len(actions)]),
            np.array([ending or TRUNCATED], np.uint8),
            {name: found[name].sum(keepdims=True) if totals else found[name] for name in names},
            None if totals else np.array(actions, np.int32),
        )

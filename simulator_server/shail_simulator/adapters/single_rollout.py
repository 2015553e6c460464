"""`Rollout` for simulators so quick that a round trip would cost far more than a step."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import Any

import numpy as np
from msgspec import structs

from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.acting import choose, draw_noise, perceptron
from shail_protocol.actions import ActionSpace
from shail_protocol.episodes import TRUNCATED, Episodes, Floats, LinearPolicies, Rollouts, Seeds
from shail_protocol.errors import NoRolloutError, UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.single import Single, SingleWorld, checked_column, discard
from shail_simulator.adapters.turns import TURN

QUICK_SECONDS = 0.0003
"""A step that takes longer gains little from `Rollout`."""
STEPS_A_REPLY = 5000
"""A reply holds at most this many steps, or else one longer episode."""
_SECONDS_A_REPLY = 1.0
"""After this a reply goes out unfilled, since resets may be slow where steps are quick."""
_BYTES_BEHIND_TOTALS = 2**25
"""Of the steps of one episode, which are kept until they are added up."""
_NOISE_BLOCK = 128


def rolling_world(singles: SingleWorld, seconds_a_step: float) -> RollingWorld | None:
    """A reply holds whole episodes, so each must fit one, well within its deadline.

    With no time limit that shows only in play, and a longer episode is then left to `Play`.
    """
    environment = singles.environment
    if seconds_a_step >= QUICK_SECONDS or environment.extras or environment.candidates:
        return None
    offered = structs.replace(environment, rollout=True, rollout_policies=("network",))
    in_time = int(REPLY_SECONDS / 4 / max(seconds_a_step, 1e-6))
    world = RollingWorld(**vars(replace(singles, environment=offered)), steps_in_time=in_time)
    longest = world.longest((*environment.observed, *environment.signal_names), totals=False)
    return world if environment.open_ended or environment.horizon <= longest else None


@dataclass
class RollingWorld(SingleWorld):
    steps_in_time: int = 0
    serial = True  # Threads of plain Python would only fight over the interpreter anyway.

    def longest(self, columns: tuple[str, ...], totals: bool) -> int:
        """The most steps that one reply can take."""
        if totals:
            columns = *self.environment.observed, *columns
        step_bytes = self.row_bytes(columns) + 8 * len(self.environment.action_space.parts)
        fitting = (_BYTES_BEHIND_TOTALS if totals else MESSAGE_BYTES) // step_bytes - 1
        return min(fitting, self.steps_in_time)

    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        """Only play shows how many episodes fill a reply, so each job comes already played."""
        assert policies, "A hosted environment has no experts."
        longest = self.longest(episodes.columns, totals)
        waiting, rows, replied = list[Rollouts](), 0, time.monotonic()
        for k, player in enumerate(policies.players):
            with TURN.taken() if self.alone else nullcontext():
                played = self._roll_out(episodes[k : k + 1], policies, player, totals, longest)
            is_full = rows + played.steps > min(STEPS_A_REPLY, longest)
            if waiting and (is_full or time.monotonic() - replied > _SECONDS_A_REPLY):
                yield partial(Rollouts.join, waiting)
                waiting, rows, replied = [], 0, time.monotonic()
            waiting.append(played)
            rows += played.steps + 1
        yield partial(Rollouts.join, waiting)

    def _roll_out(
        self, episode: Episodes, policies: LinearPolicies, player: int, totals: bool, longest: int
    ) -> Rollouts:
        cut = replace(episode, horizon=min(episode.horizon, longest + 1))
        with blamed_on(self.environment.name):
            single = self.borrow()
            try:
                played = self._play(single, cut, policies.weights[player], policies, totals)
            except Exception:
                discard([single])
                raise
        self.give_back([single])
        if played.steps > longest:
            raise NoRolloutError(
                f"An episode of {self.environment.name} is too long for one reply. Use Play."
            )
        return played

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

        self.start(single, int(episode.seeds[0]))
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

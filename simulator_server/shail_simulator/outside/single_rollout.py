"""`Rollout` for simulators so quick that a round trip would cost far more than a step."""

from collections.abc import Callable, Iterator
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from shail_protocol import MESSAGE_BYTES
from shail_protocol.acting import draw, sample_actions
from shail_protocol.episodes import TRUNCATED, Episodes, Floats, LinearPolicies, Rollouts
from shail_protocol.errors import UserCodeError
from shail_protocol.plugins import blamed_on
from shail_simulator.outside.single import Single, SingleWorld, checked_column, discard

STEPS_A_JOB = 5000
"""With quick steps this is well within a reply's deadline. It bounds the horizon too."""
QUICK_SECONDS = 0.0003

_ONE_AT_A_TIME = Lock()
"""Two threads of plain Python only fight over the interpreter."""


def can_roll_out(seconds_a_step: float, horizon: int, numbers_a_row: int) -> bool:
    fits = 8 * 2 * STEPS_A_JOB * numbers_a_row < MESSAGE_BYTES
    return seconds_a_step < QUICK_SECONDS and horizon <= STEPS_A_JOB and fits


class RollingWorld(SingleWorld):
    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        assert policies, "It has no experts."
        size = STEPS_A_JOB // episodes.horizon
        for start in range(0, len(episodes), size):
            part = slice(start, start + size)
            yield partial(self._roll_out, episodes[part], policies[part], totals)

    def _roll_out(self, episodes: Episodes, policies: LinearPolicies, totals: bool) -> Rollouts:
        with _ONE_AT_A_TIME, blamed_on(self.environment.name):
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
        environment, names, read = self.environment, episode.columns, single.read
        slopes, bias = weights[:, :-1].copy(), weights[:, -1].copy()
        draws = draw(episode.seeds, np.arange(episode.horizon))[:, None]
        signals = [name for name in names if name in environment.signal_names]
        rows: dict[str, list[Any]] = {name: [0.0] for name in signals}
        rows |= {name: [] for name in environment.observed}
        actions, ending = list[int](), 0

        single.reset(int(episode.seeds[0]))
        while True:
            features = np.array(read("features"), np.float64).ravel()
            rows["features"].append(features)
            if environment.legal:
                rows["legal"].append(read("legal"))
            if ending or len(actions) == episode.horizon:
                break
            logits = slopes.dot(features) + bias
            if environment.legal:
                if not rows["legal"][-1].any():
                    raise UserCodeError("A running episode has no legal action. Allow one.")
                logits[~rows["legal"][-1]] = -np.inf
            chosen = (
                sample_actions(logits[None], draws[len(actions)])[0] if sample else logits.argmax()
            )
            actions.append(int(chosen))
            ending = single.step(actions[-1])
            for name in signals:
                rows[name].append(read(name))

        found = {name: checked_column(environment, name, rows[name], len(actions)) for name in rows}
        return Rollouts(
            np.array([len(actions)]),
            np.array([ending or TRUNCATED], np.uint8),
            {name: found[name].sum(keepdims=True) if totals else found[name] for name in names},
            None if totals else np.array(actions, np.int32),
        )

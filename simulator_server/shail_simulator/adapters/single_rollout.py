"""`Rollout` for simulators so quick that a round trip would cost far more than a step."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.episodes import RUNNING, TRUNCATED, Episodes, Floats, LinearPolicies, Rollouts
from shail_protocol.errors import NoRolloutError, UserCodeError
from shail_protocol.pilots import Pilot, Pilots, linear_pilot
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.single import Single, SingleWorld, checked_column, discard
from shail_simulator.adapters.turns import TURN

type Driver = Callable[[int], Any]
"""Hears each state's ending, and gives the next action, or None once the episode is over."""

QUICK_SECONDS = 0.001
"""A step that takes longer gains little from `Rollout`."""
STEPS_A_REPLY = 5000
"""A reply holds at most this many steps, or else one longer episode."""
_SECONDS_A_REPLY = 1.0
"""After this a reply goes out unfilled, since resets may be slow where steps are quick."""
_SECONDS_AN_EPISODE = REPLY_SECONDS / 4
_SECONDS_OF_GRACE = 0.25
"""An episode no longer than this may finish, even if its steps are slow."""
_BYTES_BEHIND_TOTALS = 2**25
"""Of the steps of one episode, which are kept until they are added up."""


def rolling_world(singles: SingleWorld, seconds_a_step: float) -> RollingWorld | None:
    """A reply holds whole episodes, so each must fit one, well within its deadline.

    With no time limit that shows only in play, and a longer episode is then left to `Play`.
    """
    environment = singles.environment
    if seconds_a_step >= QUICK_SECONDS or environment.extras:
        return None
    offered = environment  # Only saved policies choose among candidates.
    if not environment.candidates:
        offered = structs.replace(environment, rollout=True, rollout_policies=("network",))
    in_time = int(_SECONDS_AN_EPISODE / max(seconds_a_step, 1e-6))
    world = RollingWorld(**vars(replace(singles, environment=offered)), steps_in_time=in_time)
    longest = world.longest((*environment.observed, *environment.signal_names), totals=False)
    return world if environment.open_ended or environment.horizon <= longest else None


@dataclass
class RollingWorld(SingleWorld):
    steps_in_time: int = 0
    serial = True  # Threads of plain Python would only fight over the interpreter anyway.

    def longest(self, columns: tuple[str, ...], totals: bool) -> int:
        """The most steps that one reply can take. Lists of candidates may leave room for fewer."""
        environment = self.environment
        if totals:
            columns = *environment.observed, *columns
        if environment.candidates:
            columns = tuple(name for name in columns if name not in ("candidates", "legal"))
        step_bytes = self.row_bytes(columns) + 8 * len(environment.action_space.parts)
        fitting = (_BYTES_BEHIND_TOTALS if totals else MESSAGE_BYTES) // step_bytes - 1
        return min(fitting, self.steps_in_time)

    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        assert policies, "A hosted environment has no experts."
        pilots = partial(linear_pilot, self.environment.action_space, policies)
        return self.piloted_jobs(episodes, pilots, totals)

    def piloted_jobs(
        self, episodes: Episodes, pilots: Pilots, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        """Only play shows how many episodes fill a reply, so each job comes already played."""
        longest = self.longest(episodes.columns, totals)
        episodes = replace(episodes, horizon=min(episodes.horizon, longest + 1))
        waiting, replied = list[Rollouts](), time.monotonic()
        rows = widest = 0
        for place in range(len(episodes)):
            episode = episodes[place : place + 1]
            with TURN.taken() if self.alone else nullcontext():
                played = self._roll_out(episode, pilots(place, episode.seeds), totals)
            own_rows, own_width = played.steps + 1, _row_bytes(played)
            if played.steps > longest or own_rows * own_width > MESSAGE_BYTES:
                raise NoRolloutError(
                    f"An episode of {self.environment.name} is too long for one reply. Use Play."
                )
            rows, widest = rows + own_rows, max(widest, own_width)
            is_full = rows - 1 > min(STEPS_A_REPLY, longest) or rows * widest > MESSAGE_BYTES
            if waiting and (is_full or time.monotonic() - replied > _SECONDS_A_REPLY):
                yield partial(Rollouts.join, waiting)
                waiting, replied, rows, widest = [], time.monotonic(), own_rows, own_width
            waiting.append(played)
        yield partial(Rollouts.join, waiting)

    def _roll_out(self, episode: Episodes, pilot: Pilot, totals: bool) -> Rollouts:
        with blamed_on(self.environment.name):
            single = self.borrow()
            try:
                played = self._play(single, episode, pilot, totals)
            except Exception:
                discard([single])
                raise
        self.give_back([single])
        return played

    def _play(self, single: Single, episode: Episodes, pilot: Pilot, totals: bool) -> Rollouts:
        environment, names, read = self.environment, episode.columns, single.read
        space, width = environment.action_space, len(environment.features)
        signals = [name for name in names if name in environment.signal_names]
        rows: dict[str, list[Any]] = {name: [] for name in ("features", *environment.observed)}
        rows |= {name: [0.0] for name in signals}
        actions, last_ending = list[Any](), RUNNING

        def driver(ending: int) -> Any:
            """This is the inner loop, so it calls NumPy as seldom as it can."""
            nonlocal last_ending
            legal = candidates = None
            for name in signals if actions else ():
                rows[name].append(read(name))
            rows["features"].append(features := np.array(read("features")).ravel())
            if environment.legal:
                rows["legal"].append(legal := read("legal"))
            if environment.candidates:
                rows["candidates"].append(candidates := read("candidates"))
            if ending or len(actions) == episode.horizon or len(features) != width:
                last_ending = ending or TRUNCATED
                return None  # `checked_column` reports a state of the wrong width.
            if legal is not None and not space.has_choice(legal):
                raise UserCodeError("A running episode has no legal action. Allow one.")
            action = pilot(features, legal, candidates)
            actions.append(int(action) if space.is_single_choice else action)
            return actions[-1]

        self.start(single, int(episode.seeds[0]))
        getattr(single, "drive", partial(_step_through, single))(driver)
        found = {name: checked_column(environment, name, rows[name], len(actions)) for name in rows}
        return Rollouts(
            np.array([len(actions)]),
            np.array([last_ending], np.uint8),
            # Totals are added up step by step, as through `Play`, so that they round alike.
            {name: found[name].cumsum()[-1:] if totals else found[name] for name in names},
            None if totals else np.array(actions, np.int32 if space.is_single_choice else float),
        )


@dataclass
class UntimedWorld(RollingWorld):
    """For a simulator that has had no trial. It takes only saved policies, until it proves slow.

    They act exactly as through `Play`, so the clock decides no result.
    """

    steps_in_time: int = sys.maxsize
    is_slow: bool = False
    slow_majority: int = 0
    """The slow steps so far, less the quick ones. One pause on a busy machine proves nothing."""

    def _roll_out(self, episode: Episodes, pilot: Pilot, totals: bool) -> Rollouts:
        started, acted = time.monotonic(), None

        def timed(features: Floats, legal: Any, candidates: Any) -> Any:
            nonlocal acted
            now = time.monotonic()
            if acted is not None:
                self.slow_majority += 1 if now - acted > QUICK_SECONDS else -1
            allowed = _SECONDS_OF_GRACE if self.slow_majority > 1 else _SECONDS_AN_EPISODE
            self.is_slow |= now - started > allowed
            self._require_quick()
            action, acted = pilot(features, legal, candidates), time.monotonic()
            return action

        self._require_quick()
        return super()._roll_out(episode, timed, totals)

    def _require_quick(self) -> None:
        if self.is_slow:
            raise NoRolloutError(f"{self.environment.name} is too slow for Rollout. Use Play.")


def _step_through(single: Single, driver: Driver) -> None:
    """For a simulator with no `drive` of its own."""
    ending = RUNNING
    while (action := driver(ending)) is not None:
        ending = single.step(action)


def _row_bytes(played: Rollouts) -> int:
    """Of a step in a reply. Totals take no room to speak of."""
    if played.actions is None:
        return 0
    return sum(array[:1].nbytes for array in (played.actions, *played.columns.values()))

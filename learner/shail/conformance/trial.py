"""The episodes that the checks look at, played through the client that training uses."""

import time
from dataclasses import replace
from functools import cached_property

import numpy as np

from shail.common.seeds import Series
from shail.conformance.actors import RandomActor
from shail.simulation.actors import Actor
from shail.simulation.simulator import Simulator
from shail.simulation.stepping import play_batches
from shail_protocol.episodes import Episodes, Rollouts, Seeds, stacked
from shail_protocol.watchdog import Tick, no_tick

_SECONDS_PER_TRIAL = 2
"""The checks cut episodes short to about this, so that a slow simulator can be checked too."""
_LONGEST_TRIAL = 200
_NUMBERS_PER_TRIAL = 2**22


class Trial:
    """One environment under test, and the random episodes that its checks share."""

    def __init__(self, sim: Simulator, seed: int) -> None:
        self.sim, self.environment, self.seed = sim, sim.environment, seed
        self.random_actor = RandomActor(sim.environment.action_space)
        self.columns = *sim.environment.observed, *sim.environment.signal_names
        self.series = Series(seed, "conformance")

    @property
    def rolls_out_policies(self) -> bool:
        """Whether a learner would send policies to `Rollout`."""
        categorical = any(feature.categories for feature in self.environment.features)
        return self.environment.rollout and not categorical

    def request(self, seeds: Seeds, horizon: int) -> Episodes:
        """A request for every column but the extras."""
        episodes = self.sim.episodes(seeds, self.columns)
        return replace(episodes, horizon=min(horizon, self.environment.horizon))

    def play(
        self, episodes: Episodes, actor: Actor | None = None, tick: Tick = no_tick
    ) -> Rollouts:
        """Always through `Play`, and by default at random."""
        size, actor = self.sim.batch_size(episodes.columns), actor or self.random_actor
        client, environment = self.sim.client, self.environment
        batches = play_batches(client, environment, episodes, actor, size, False, tick)
        return Rollouts.join(list(batches))

    def warm_up(self, count: int) -> None:
        """Before a measurement: a simulator may build its episodes' worlds on first use."""
        self.play(self.request(self.series.take(count), horizon=1))

    @cached_property
    def episodes(self) -> Episodes:
        """As many and as long as the simulator's speed allows."""
        count = 8 if self._seconds_per_step(1) < 0.02 else 3
        numbers = count * (len(self.environment.features) + len(self.columns))
        affordable = min(
            _SECONDS_PER_TRIAL / self._seconds_per_step(count), _NUMBERS_PER_TRIAL / numbers
        )
        return self.request(self.series.take(count), int(np.clip(affordable, 3, _LONGEST_TRIAL)))

    @cached_property
    def played(self) -> Rollouts:
        return self.play(self.episodes)

    @cached_property
    def change_on_replay(self) -> str | None:
        """How `played` differs when it is played again. None if seeds fix episodes."""
        return difference(self.played, self.play(self.episodes))

    def _seconds_per_step(self, count: int) -> float:
        self.warm_up(count)
        started = time.perf_counter()
        pilot = self.play(self.request(self.series.take(count), horizon=3))
        return float((time.perf_counter() - started) / pilot.lengths.max())


def difference(one: Rollouts, other: Rollouts) -> str | None:
    """Where two results for the same seeds first differ by more than rounding, if they do."""
    for name, ours, theirs in (
        ("lengths", one.lengths, other.lengths),
        ("endings", one.endings, other.endings),
        ("actions", one.actions, other.actions),
        *((name, column, other.columns[name]) for name, column in one.columns.items()),
    ):
        if ours is None or theirs is None:
            continue
        if ours.shape[1:] != theirs.shape[1:]:  # Lists may be padded to any length.
            ours, theirs = np.split(stacked([ours, theirs]), [len(ours)])
        if len(places := np.argwhere(~np.isclose(ours, theirs, rtol=1e-5, atol=1e-7))):
            at = tuple(places[0])
            return f"{name}{places[0].tolist()} was {ours[at]:g} and then {theirs[at]:g}"
    return None

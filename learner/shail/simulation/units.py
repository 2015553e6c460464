"""Refuse demonstrations that are in other units than the simulator's.

A teacher may well go where other play does not, and a short log covers little. So ranges are never
just compared. What must agree is what no teacher controls: the declared bounds, the states in
which episodes start, and how far one step moves a feature under the teacher's own actions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf

import numpy as np

from shail.common.seeds import Series
from shail.data.demonstrations import Demonstrations, episode_starts
from shail.simulation.simulator import Simulator
from shail_protocol.acting import choose
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import RUNNING, Actions, Flags, Floats, Integers
from shail_protocol.errors import ShailError, listing

FIRST_RESETS, MORE_RESETS = 8, 32
"""Starts to look at: always, and on a doubt."""
EPISODES, STEPS = 4, 16
"""The play that settles a doubt."""
FACTOR = 10
"""Magnitudes must differ by this much to count as other units."""
LEAST_PAIRS = 10
"""Fewer cannot tell other units from stray values. It takes twice as many to seem too small."""


def require_same_units(sim: Simulator, sets: Iterable[Demonstrations | None], seed: int) -> int:
    """Each file is judged by itself. Returns the steps that it took, which is mostly none."""
    steps = 0
    for demos in (demos for demos in sets if demos and demos.features.size and not demos.expert):
        if demos.in_excerpt.all():  # Their states came from the simulator, and none is a start.
            continue
        probe = _Probe(sim, demos := demos[~demos.in_excerpt], seed)
        for source, pairs in _files(demos):
            for feature, shown, theirs in _Log(demos[pairs], probe, sim.environment).misfits():
                raise ShailError(
                    f"In {source}, {feature} runs {shown}, and {sim.environment.name} {theirs}. "
                    "That looks like other units, or another column. Convert the demonstrations, "
                    "or pass --any-units (any_units=True in Python) if they are right."
                )
        steps += probe.steps
    return steps


def _files(demos: Demonstrations) -> list[tuple[str, Integers]]:
    """Each file's name and pairs. Those that are too short to judge go together."""
    files = list(demos.origins.by_file())
    if short := {name: pairs for name, pairs in files if len(pairs) < LEAST_PAIRS}:
        files = [file for file in files if file[0] not in short]
        files.append((listing(short), np.sort(np.concatenate(list(short.values())))))
    return [(name, pairs) for name, pairs in files if len(pairs) >= LEAST_PAIRS]


class _Log:
    """One file beside the simulator. Its features together tell what kind of log it is."""

    def __init__(self, demos: Demonstrations, probe: _Probe, environment: Environment) -> None:
        starts, self._probe = episode_starts(demos.episodes), probe
        self._features = {at: f for at, f in enumerate(environment.features) if f.kind == "REAL"}
        self._shown = {at: Trace(demos.features[:, at], starts) for at in self._features}
        self._has_episodes = Trace(demos.features[:, 0], starts).episodes > 1
        self._holds_a_start = self._has_episodes or len(demos) >= environment.horizon
        """A shorter log may be an excerpt from the middle of an episode."""

    def misfits(self) -> Iterator[tuple[str, Trace, str]]:
        """Each feature that is in other units: its name, its values, and the simulator's."""
        for at, feature in self._features.items():
            shown = self._shown[at]
            if not _raises_doubt(feature, shown, self._probe.first[:, at]):
                continue
            played = self._probe.played(at)
            if _oversteps(feature, shown) and not _oversteps(feature, played, margin=0):
                bounds = "declares it from {:.4g} to {:.4g}".format(*_bounds(feature))
                yield feature.name, shown, bounds
            elif self._differs(shown, played):
                yield feature.name, shown, f"gives it {played}"

    def _differs(self, shown: Trace, played: Trace) -> bool:
        if self._holds_a_start and (_is_below_starts(shown, played) or _lies_apart(shown, played)):
            return True
        if _is_within_a_step(shown, played):
            return self._holds_a_start or not self._is_at_rest()
        if _is_larger(shown.openings(), played):
            return (self._has_episodes or self._begins_at_a_start()) and not self._is_shuffled()
        return False

    def _is_at_rest(self) -> bool:
        """Whether most features hardly change, as when a teacher has brought a system to a halt."""
        widths = [(s.width, self._probe.played(at).width) for at, s in self._shown.items()]
        return _mostly(FACTOR * shown < played for shown, played in widths if played)

    def _begins_at_a_start(self) -> bool:
        """Whether at least half of the features that change begin where the simulator's do."""
        changing = {at: shown for at, shown in self._shown.items() if shown.width}
        return not _mostly(
            _starts_elsewhere(shown, self._probe.first[:, at]) for at, shown in changing.items()
        )

    def _is_shuffled(self) -> bool:
        is_smooth = any(self._probe.played(at).is_smooth for at in self._features)
        return is_smooth and not any(shown.is_smooth for shown in self._shown.values())


@dataclass(frozen=True)
class Trace:
    """One feature's values in some episodes."""

    values: Floats
    starts: Flags

    @cached_property
    def size(self) -> float:
        return float(abs(self.values).max())

    @cached_property
    def moves(self) -> Floats:
        """The size of each change from one step to the next."""
        changes = abs(np.diff(self.values))[~self.starts[1:]]
        return changes[changes > 0]

    @property
    def first(self) -> Floats:
        return self.values[self.starts]

    @property
    def episodes(self) -> int:
        """Those of several steps."""
        return int(np.count_nonzero(self.starts[:-1] & ~self.starts[1:]))

    @property
    def width(self) -> float:
        return float(np.ptp(self.values))

    @property
    def is_smooth(self) -> bool:
        """In a random order, the mean squared move would be twice the variance."""
        return len(self.moves) > 0 and bool(np.mean(self.moves**2) < self.values.var() / 2)

    def openings(self) -> Trace:
        """The first steps of each episode, before the teacher has got anywhere."""
        places = np.arange(len(self.starts))
        early = places - np.maximum.accumulate(places * self.starts) <= STEPS
        return Trace(self.values[early], self.starts[early])

    def __str__(self) -> str:
        return f"from {self.values.min():.4g} to {self.values.max():.4g}"


def _raises_doubt(feature: Feature, shown: Trace, resets: Floats) -> bool:
    """From a few starts of the simulator alone."""
    if _oversteps(feature, shown):
        return True
    low, high = _bounds(feature)
    if not np.ptp(resets) and (shown.first == resets[0]).all():  # Equal starts show no scale.
        return shown.size > 0 and FACTOR * shown.size < high - low
    return bool(FACTOR * shown.size < np.median(abs(resets))) or _starts_elsewhere(shown, resets)


def _starts_elsewhere(shown: Trace, resets: Floats) -> bool:
    return bool(_gap(np.median(shown.first, keepdims=True), resets) > np.ptp(resets))


def _oversteps(feature: Feature, trace: Trace, margin: float = 0.5) -> bool:
    """Whether more than a stray value lies beyond the bounds, by a share of their width."""
    low, high = _bounds(feature)
    slack = margin * (high - low if high - low < inf else trace.size)
    outside = (trace.values < low - slack) | (trace.values > high + slack)
    return bool(outside.mean() > (0.05 if margin else 0))


def _is_tiny(shown: Trace, usual: Floats) -> bool:
    is_varied = len(shown.values) >= 2 * LEAST_PAIRS and len(np.unique(shown.values)) > 2
    return bool(is_varied and FACTOR * shown.size < np.median(abs(usual)))


def _is_within_a_step(shown: Trace, played: Trace) -> bool:
    """The log keeps to a range that almost any step of the simulator would leave."""
    if len(played.moves) < STEPS or not _is_tiny(shown, played.values[~played.starts]):
        return False
    return bool(np.quantile(played.moves, 0.1) > 2 * shown.size)


def _is_below_starts(shown: Trace, played: Trace) -> bool:
    """The log keeps to a small range, in which the simulator's episodes hardly ever start."""
    resets = played.first
    chance = (np.count_nonzero(abs(resets) <= shown.size) + 1) / (len(resets) + 1)
    is_apart = _gap(shown.values, resets) > np.ptp(resets) / 5
    return _is_tiny(shown, resets) and bool(is_apart or chance**shown.episodes < 1e-6)


def _is_larger(shown: Trace, played: Trace) -> bool:
    """The log's usual step dwarfs the simulator's largest."""
    if len(shown.moves) < 5 or len(played.moves) < STEPS:
        return False
    is_high = np.median(abs(shown.values)) > 3 * played.size
    return bool(is_high and np.median(shown.moves) > FACTOR * played.moves.max())


def _lies_apart(shown: Trace, played: Trace) -> bool:
    """The whole log is far from all that the simulator gave."""
    width = max(shown.width, played.width)
    is_far = _gap(shown.values, played.values) > min(3 * width, FACTOR * played.size)
    return bool(is_far and played.width)


def _mostly(flags: Iterable[bool]) -> bool:
    return sum(1 if flag else -1 for flag in flags) > 0


def _gap(some: Floats, others: Floats) -> float:
    """Between their ranges. It is negative if they overlap."""
    return float(max(some.min() - others.max(), others.min() - some.max()))


def _bounds(feature: Feature) -> tuple[float, float]:
    return (
        -inf if feature.low is None else feature.low,
        inf if feature.high is None else feature.high,
    )


class _Probe:
    """Asks the simulator for as little as it can, and only once."""

    def __init__(self, sim: Simulator, demos: Demonstrations, seed: int) -> None:
        self._sim, self._demos = sim, demos
        self._series, self.steps = Series(seed, "units"), 0

    @cached_property
    def first(self) -> Floats:
        return np.concatenate(list(self._resets(FIRST_RESETS)))

    def played(self, feature: int) -> Trace:
        states, starts = self._play
        return Trace(states[:, feature], starts)

    @cached_property
    def _play(self) -> tuple[Floats, Flags]:
        """The states of some short episodes, and then those of more starts."""
        codes = self._demos.codes(self._sim.environment.action_space)
        firsts = np.resize(np.flatnonzero(episode_starts(self._demos.episodes)), EPISODES)
        count = min(STEPS, self._sim.environment.horizon)
        scripts = [codes.take(range(first, first + count), 0, mode="wrap") for first in firsts]
        episodes = [np.concatenate(list(self._replay(script))) for script in scripts]
        resets = np.concatenate([self.first, *self._resets(MORE_RESETS)])
        starts = [np.arange(len(states)) == 0 for states in episodes]
        return np.vstack([*episodes, resets]), np.concatenate([*starts, np.ones(len(resets), bool)])

    def _replay(self, script: Actions) -> Iterator[Floats]:
        """The states that the teacher's actions lead to. An illegal one gives way to another."""
        environment = self._sim.environment
        space = environment.action_space
        with self._sim.play() as stream:
            report = stream.reset(self._sim.episodes(self._series.take(1), environment.observed))
            for wish in script[:, None]:
                yield report.columns["features"].astype(np.float64)
                legal = report.columns.get("legal")
                if environment.candidates:  # The teacher's places mean nothing in other lists.
                    report = stream.step(report.columns["legal"].argmax(axis=1))
                else:
                    report = stream.step(choose(space, space.one_hot(wish), legal))
                self.steps += 1
                if report.endings[0] != RUNNING:
                    break
            yield report.columns["features"].astype(np.float64)

    def _resets(self, count: int) -> Iterator[Floats]:
        episodes = self._sim.episodes(self._series.take(count), ["features"])
        size = self._sim.batch_size(episodes.columns)
        with self._sim.play() as stream:
            for start in range(0, count, size):
                report = stream.reset(episodes[start : start + size])
                yield report.columns["features"].astype(np.float64)

"""A simulator as the learner sees it: a black box that rolls policies out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from math import ceil
from typing import Self

import numpy as np

from shail.demonstrations import Demonstrations
from shail.feature_maps import Linear
from shail.launch import Launch
from shail.seeds import Series
from shail.stepping import Policies, Tick, play_out
from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.client import PlayStream
from shail_protocol.episodes import Episodes, LinearPolicies, Rollouts, Seeds
from shail_protocol.errors import ShailError

MOST_PAIRS = 10**7
_NUMBERS_IN_MEMORY = 2**24
"""What one batch of `Play` may hold of its episodes' steps."""


class Simulator:
    """One environment of a simulator. `connect` makes one."""

    def __init__(
        self, launch: Launch, name: str, options: Mapping[str, object] | None = None
    ) -> None:
        self.options = {key: str(value) for key, value in (options or {}).items()}
        self.environment = launch.describe(name, self.options)
        self.client, self._launch = launch.client, launch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._launch.close()

    def episodes(
        self, seeds: Seeds, columns: Sequence[str], *, test: bool = False, expert: str = ""
    ) -> Episodes:
        names = tuple(dict.fromkeys(columns))
        environment = self.environment
        return Episodes(
            environment.name, seeds, names, test, environment.horizon, expert, self.options
        )

    def roll_out(
        self,
        episodes: Episodes,
        policies: Policies | None,
        totals: bool = False,
        tick: Tick = lambda steps: None,
    ) -> Iterator[Rollouts]:
        """Whole episodes, in order and in chunks. With no policies, their expert acts."""
        if self.environment.rollout and (not policies or isinstance(policies.feature_map, Linear)):
            linear = policies and LinearPolicies(
                policies.weights, policies.players, policies.sample
            )
            for chunk in self.client.rollout(self.environment, episodes, linear, totals):
                tick(chunk.steps)
                yield chunk
            return

        size = self.batch_size(episodes.columns)
        if not totals:
            held = (episodes.horizon + 1) * self._numbers_in_row(episodes.columns)
            size = min(size, max(_NUMBERS_IN_MEMORY // held, 1))
        with self.play() as stream:
            for start in range(0, len(episodes), size):
                part = slice(start, start + size)
                yield play_out(stream, episodes[part], policies and policies[part], totals, tick)

    def play(self) -> AbstractContextManager[PlayStream]:
        return self.client.play(self.environment)

    def batch_size(self, columns: Sequence[str]) -> int:
        """The most episodes that `Play` can step together with these columns and the features."""
        if "frame" in columns:
            return 1
        fitting = MESSAGE_BYTES // (8 * self._numbers_in_row(columns))
        return max(min(self.environment.max_batch, fitting, 4096), 1)

    def demonstrate(
        self,
        pairs: int = 100,
        expert: str | None = None,
        seed: int = 0,
        *,
        test: bool = False,
        tick: Tick = lambda steps: None,
    ) -> Demonstrations:
        """The first steps of a simulated expert's episodes, one episode after another.

        For one seed, a larger set starts with the smaller one. None is the first expert.
        """
        environment = self.environment
        if not 1 <= pairs <= MOST_PAIRS:
            raise ShailError(f"{pairs} pairs are out of range. Ask for 1 to {MOST_PAIRS:,}.")
        if expert is None and not environment.experts:
            raise ShailError(f"{environment.name} has no expert. Bring your own with --demos.")
        expert = environment.experts[0].name if expert is None else environment.expert(expert).name
        supply = environment.test_episodes if test else environment.train_episodes

        series, parts = Series(seed, "test pairs" if test else "demonstrations"), []
        steps = played = 0
        while steps < pairs and not 0 < supply <= played:
            count = ceil((pairs - steps) / (steps / played if played else environment.horizon))
            count = min(count, supply - played) if supply else count
            episodes = self.episodes(series.take(count), ["features"], test=test, expert=expert)
            episodes = replace(episodes, horizon=min(episodes.horizon, pairs - steps))
            parts.append(Rollouts.join(list(self.roll_out(episodes, None, tick=tick))))
            steps, played = steps + parts[-1].steps, played + count
        if steps < pairs and not test:
            raise ShailError(
                f"{environment.name} has only {steps} pairs to train on. Ask for at most that many."
            )
        rollouts = Rollouts.join(parts)
        assert rollouts.actions is not None
        return Demonstrations(
            rollouts.columns["features"][rollouts.rows_before[:pairs]],
            rollouts.actions[:pairs].astype(np.int64) + environment.first_action,
            rollouts.episode_of_step[:pairs],
            expert,
        )

    def _numbers_in_row(self, columns: Sequence[str]) -> int:
        return len(self.environment.features) + len(columns) + 1


def connect(
    environment: str,
    simulator: str | None = None,
    *,
    options: Mapping[str, object] | None = None,
    timeout: float = REPLY_SECONDS,
) -> Simulator:
    """Reach an environment at HOST:PORT or $SHAIL_SIMULATOR, or else start a private simulator.

    `options` go to every reset. `timeout` is the seconds that one reply may take.
    """
    with ExitStack() as on_failure:
        launch = on_failure.enter_context(Launch([environment], simulator, timeout))
        sim = Simulator(launch, environment, options)
        on_failure.pop_all()
    return sim

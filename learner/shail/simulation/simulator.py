"""A simulator as the learner sees it: a black box that rolls policies out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from math import ceil
from typing import Self

import msgspec
import numpy as np

from shail.common.arguments import whole_number
from shail.common.seeds import Series
from shail.data.demonstrations import MOST_PAIRS, Demonstrations
from shail.simulation.actors import Actor, ExpertFunction, Policies, SimulatedExpert, find_expert
from shail.simulation.launch import Launch
from shail.simulation.stepping import play_batches
from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.client import Client
from shail_protocol.episodes import Episodes, LinearPolicies, Rollouts, Seeds
from shail_protocol.errors import ShailError
from shail_protocol.play_stream import PlayStream
from shail_protocol.watchdog import Tick, no_tick

_NUMBERS_IN_MEMORY = 2**24
"""What one batch of `Play` may hold of its episodes' steps."""


class Simulator:
    """One environment of a simulator. `connect` makes one."""

    def __init__(
        self,
        launch: Launch,
        name: str,
        options: Mapping[str, object] | None = None,
        horizon: int | None = None,
    ) -> None:
        self.options = {key: str(value) for key, value in (options or {}).items()}
        found = launch.describe(name, self.options)
        horizon = found.horizon if horizon is None else whole_number("horizon", horizon, 1, 2**31)
        if horizon > found.horizon:
            raise ShailError(
                f"A horizon only cuts episodes short, and {name} ends them after {found.horizon} "
                "steps. For Gymnasium, raise that with --env-option max_episode_steps=N."
            )
        self.environment = msgspec.structs.replace(found, horizon=horizon)
        self._launch, self._closed = launch, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._launch.close()
        self._closed = True

    @property
    def client(self) -> Client:
        if self._closed:
            raise ShailError("The simulator is closed. Use it inside its `with` block.")
        return self._launch.client

    def episodes(self, seeds: Seeds, columns: Sequence[str], *, test: bool = False) -> Episodes:
        names, environment = tuple(dict.fromkeys(columns)), self.environment
        return Episodes(environment.name, seeds, names, test, environment.horizon, "", self.options)

    def roll_out(
        self,
        episodes: Episodes,
        actor: Actor,
        totals: bool = False,
        tick: Tick = no_tick,
    ) -> Iterator[Rollouts]:
        """Whole episodes, in order and in chunks, through `Rollout` where it can take them."""
        linear = None
        if isinstance(actor, SimulatedExpert):
            episodes = replace(episodes, expert=actor.name)
        elif isinstance(actor, Policies) and actor.encoding.is_plain and actor.repeat == 1:
            linear = LinearPolicies(actor.weights, actor.players, actor.sample)
        if self.environment.rollout and (linear or episodes.expert):
            return self.client.rollout(self.environment, episodes, linear, totals, tick)

        size = self.batch_size(episodes.columns) * self.client.width
        if not totals:
            held = (episodes.horizon + 1) * self._numbers_in_row(episodes.columns)
            size = min(size, max(_NUMBERS_IN_MEMORY // held, 1))
        return play_batches(self.client, self.environment, episodes, actor, size, totals, tick)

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
        expert: str | ExpertFunction | None = None,
        seed: int = 0,
        *,
        test: bool = False,
        tick: Tick = no_tick,
    ) -> Demonstrations:
        """The first steps of a simulated expert's episodes, one episode after another.

        For one seed, a larger set starts with the smaller one. None is the first expert.
        """
        pairs = whole_number("pairs", pairs, 1, MOST_PAIRS)
        environment, actor = self.environment, find_expert(expert, self.environment)
        supply = environment.test_episodes if test else environment.train_episodes

        series, parts = Series(seed, "test pairs" if test else "demonstrations"), []
        steps = played = 0
        while steps < pairs and not 0 < supply <= played:
            count = ceil((pairs - steps) / (steps / played if played else environment.horizon))
            count = min(count, supply - played) if supply else count
            episodes = self.episodes(series.take(count), environment.observed, test=test)
            episodes = replace(episodes, horizon=min(episodes.horizon, pairs - steps))
            parts.append(Rollouts.join(list(self.roll_out(episodes, actor, tick=tick))))
            steps, played = steps + parts[-1].steps, played + count
        if steps < pairs and not test:
            raise ShailError(
                f"{environment.name} has only {steps} pairs to train on. Ask for at most that many."
            )
        rollouts = Rollouts.join(parts)
        assert rollouts.actions is not None
        rows = rollouts.rows_before[:pairs]
        return Demonstrations(
            rollouts.columns["features"][rows],
            rollouts.actions[:pairs].astype(np.int64) + environment.first_action,
            rollouts.episode_of_step[:pairs],
            legal=rollouts.columns["legal"][rows] if environment.legal else None,
            expert=expert or actor.name,
        )

    def _numbers_in_row(self, columns: Sequence[str]) -> int:
        return len(self.environment.features) + len(self.environment.actions) + len(columns)


def connect(
    environment: str,
    simulator: str | None = None,
    *,
    options: Mapping[str, object] | None = None,
    horizon: int | None = None,
    timeout: float = REPLY_SECONDS,
    workers: int = 1,
) -> Simulator:
    """Reach an environment at HOST:PORT or $SHAIL_SIMULATOR, or else start a private simulator.

    `options` go to every reset, `horizon` cuts episodes short, and `timeout` is the seconds that
    one reply may take. `workers` is how many private simulators share the episodes, or how many
    calls at once go to an address.
    """
    with ExitStack() as on_failure:
        launch = on_failure.enter_context(
            Launch([environment], simulator, timeout, options, workers)
        )
        sim = Simulator(launch, environment, options, horizon)
        on_failure.pop_all()
    return sim

"""A simulator as the learner sees it: a black box that rolls policies out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from math import ceil
from typing import Any, Self

import msgspec

from shail.common.arguments import whole_number
from shail.common.seeds import Series
from shail.data.demonstrations import MOST_PAIRS, Demonstrations
from shail.simulation.actors import Actor, ExpertFunction, Policies, SimulatedExpert, find_expert
from shail.simulation.launch import Launch
from shail.simulation.piloting import saved_form
from shail.simulation.stepping import play_batches
from shail_protocol import MESSAGE_BYTES, REPLY_SECONDS
from shail_protocol.client import Client, can_roll_out
from shail_protocol.environment import Environment
from shail_protocol.episodes import TRUNCATED, Episodes, Rollouts, Seeds, SentPolicies
from shail_protocol.errors import NoRolloutError, ShailError
from shail_protocol.play_stream import PlayStream
from shail_protocol.watchdog import Tick, no_tick

_NUMBERS_IN_MEMORY = 2**24
"""What one batch of `Play` may hold of its episodes' steps."""


_USUAL_STEPS = 10_000
"""What an episode with no time limit is given room for."""


class EndlessEpisode(ShailError):
    """An episode with no time limit outran the limit for safety."""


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
        self.environment = found if horizon is None else _cut_short(found, horizon, launch.client)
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
        environment, policies, done = self.environment, None, 0
        if isinstance(actor, SimulatedExpert):
            episodes = replace(episodes, expert=actor.name)
        elif isinstance(actor, Policies):
            policies = self._to_send(actor, len(episodes))
        by_expert = isinstance(actor, SimulatedExpert) and environment.rollout
        if by_expert or policies:
            with suppress(NoRolloutError):  # An episode may prove too long for one reply.
                for chunk in self.client.rollout(environment, episodes, policies, totals, tick):
                    done += len(chunk)
                    yield chunk
                return
        episodes, actor = episodes[done:], actor[done:]
        size = self.batch_size(episodes.columns) * self.client.width
        if not totals:
            steps = (
                _USUAL_STEPS
                if episodes.horizon > _USUAL_STEPS and environment.open_ended
                else episodes.horizon
            )
            held = (steps + 1) * self._numbers_in_row(episodes.columns)
            size = min(size, max(_NUMBERS_IN_MEMORY // held, 1))
        yield from play_batches(self.client, environment, episodes, actor, size, totals, tick)

    def require_ended(self, rollouts: Rollouts) -> None:
        """Refuse episodes that only the safety limit has ended."""
        environment = self.environment
        endless = (rollouts.endings == TRUNCATED) & (rollouts.lengths >= environment.horizon)
        if environment.open_ended and endless.any():
            raise EndlessEpisode(
                f"An episode of {environment.name} had not ended after {environment.horizon:,} "
                "steps. Give --horizon N, to cut episodes there or to allow longer ones."
            )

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
            self.require_ended(parts[-1])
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
            environment.action_space.values(rollouts.actions[:pairs]),
            rollouts.episode_of_step[:pairs],
            legal=rollouts.columns["legal"][rows] if environment.legal else None,
            candidates=rollouts.columns["candidates"][rows] if environment.candidates else None,
            expert=expert or actor.name,
        )

    def _to_send(self, actor: Policies, episodes: int) -> SentPolicies | None:
        """The policies in a form that this simulator's `Rollout` takes, if there is one."""
        environment = self.environment
        if (plain := actor.for_rollout(episodes)) and can_roll_out(environment, plain):
            return plain
        # Without `rollout` it may be yet to find out that it is slow, and needs time to say so.
        is_in_time = environment.rollout or self.client.timeout >= REPLY_SECONDS
        if "saved" not in environment.rollout_policies or not is_in_time:
            return None
        return saved if can_roll_out(environment, saved := saved_form(actor)) else None

    def _numbers_in_row(self, columns: Sequence[str]) -> int:
        environment = self.environment
        state = len(environment.features) + environment.most_candidate_numbers
        return state + environment.action_space.width + len(columns)


def _cut_short(environment: Environment, horizon: int, client: Client) -> Environment:
    horizon = whole_number("horizon", horizon, 1, 2**31)
    if horizon > environment.horizon and not environment.open_ended:
        reason = (
            f"A horizon only cuts episodes short, and {environment.name} ends them after "
            f"{environment.horizon} steps. For Gymnasium, raise that with "
            "--env-option max_episode_steps=N."
        )
        is_hosted = ":" in environment.name
        raise (
            client.refusal("a horizon beyond its own", reason) if is_hosted else ShailError(reason)
        )
    return msgspec.structs.replace(environment, horizon=horizon, open_ended=False)


def connect(
    environment: str | Any,
    simulator: str | None = None,
    *,
    options: Mapping[str, object] | None = None,
    horizon: int | None = None,
    timeout: float = REPLY_SECONDS,
    workers: int = 1,
) -> Simulator:
    """Reach an environment at HOST:PORT or $SHAIL_SIMULATOR, or else start a private simulator.

    `environment` is a name, a function that makes a Gymnasium environment, or a `Simulation`.
    `options` go to every reset, `horizon` cuts episodes short, and `timeout` is the seconds that
    one reply may take. `workers` is how many private simulators share the episodes, or how many
    calls at once go to an address.
    """
    parcel = b""
    if not isinstance(environment, str):
        from shail.simulation.sending import name_of, parcel_of

        if simulator:
            raise ShailError(f"Code is never sent to {simulator}. Name one of its environments.")
        environment, parcel = name_of(environment), parcel_of(environment)
    with ExitStack() as on_failure:
        launch = on_failure.enter_context(
            Launch([environment], simulator, timeout, options, workers, parcel)
        )
        sim = Simulator(launch, environment, options, horizon)
        on_failure.pop_all()
    return sim

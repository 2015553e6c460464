"""What the service needs of an environment."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, runtime_checkable

from shail_protocol.environment import Environment
from shail_protocol.episodes import Actions, Episodes, LinearPolicies, Report, Rollouts
from shail_protocol.pilots import Pilots


class Batch(Protocol):
    """Episodes that step together. One that ends is reported once more, and then dropped."""

    def reset(self, episodes: Episodes) -> Report: ...

    def step(self, actions: Actions) -> Report: ...

    def close(self) -> None: ...


class World(Protocol):
    """An environment under one choice of options. Requests reach it checked.

    If its steps may be slow, it sets `seconds_a_step`, and clients wait longer for a large batch.
    """

    @property
    def environment(self) -> Environment: ...

    def batch(self) -> Batch: ...

    def row_bytes(self, columns: tuple[str, ...]) -> int:
        """The size of these columns for one state."""
        ...


@runtime_checkable
class RolloutWorld(World, Protocol):
    """A world whose environment offers `Rollout`.

    Its jobs share the server's pool of threads. If they could hang, it sets `serial = True`, and
    they run one by one on the thread of their own call.
    """

    def rollout_jobs(
        self, episodes: Episodes, policies: LinearPolicies | None, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]:
        """The rollout cut into jobs that may run on any thread, each of which fills one reply."""
        ...


class PilotedWorld(World, Protocol):
    """A world that plays one episode at a time, and so can let any policy act beside it."""

    def piloted_jobs(
        self, episodes: Episodes, pilots: Pilots, totals: bool
    ) -> Iterator[Callable[[], Rollouts]]: ...


type Builder = Callable[[Mapping[str, str]], World]
"""Makes a world from a request's options, or refuses them."""

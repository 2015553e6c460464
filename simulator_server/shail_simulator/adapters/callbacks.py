"""`module:name`: a `Simulation`, which owns its loop, hosted so that it can be stepped.

Each episode runs on a thread that waits inside `decide` for the next action. So the thread and
the batch that steps it take turns. In a `Rollout`, `decide` asks the policy itself instead.
"""

from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from inspect import getdoc, signature
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np
from msgspec import structs

from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Environment, Feature, Option, Shaping, Signal
from shail_protocol.episodes import RUNNING, TERMINATED
from shail_protocol.errors import ShailError, UserCodeError, listing
from shail_protocol.plugins import blamed_on
from shail_simulator.adapters.action_parts import action_fields, require_sound_list
from shail_simulator.adapters.callback_actions import (
    CandidatePlaces,
    DeclaredActions,
    declared_actions,
    require_among,
)
from shail_simulator.adapters.options import builder, without_values
from shail_simulator.adapters.single import Single, SingleWorld, discard, horizon_fields
from shail_simulator.adapters.single_rollout import Driver, UntimedWorld, rolling_world
from shail_simulator.adapters.trial import State, Trial
from shail_simulator.adapters.turns import TURN
from shail_simulator.options import read_option, require_known
from shail_simulator.simulation import Simulation
from shail_simulator.world import Builder, World

_SECONDS_TO_UNWIND = 5


def simulation_builder(
    name: str, simulation: Simulation, operator_options: Mapping[str, str]
) -> Builder:
    with blamed_on(name):
        defaults = _option_defaults(simulation.run)
        require_known(operator_options, defaults)
        actions = declared_actions(simulation)
        environment = _describe(name, simulation, actions.space, _shown(defaults, operator_options))

    def build(texts: Mapping[str, str]) -> World:
        given = {key: text for key, text in texts.items() if text != str(defaults[key])}
        options = {key: read_option(key, text, type(defaults[key])) for key, text in given.items()}
        make = partial(Episode, partial(simulation.run, **options), environment, actions)
        trial, passed = _try_out(make, environment) if environment.max_batch > 1 else (None, False)
        if trial and passed:
            world = SingleWorld(environment, make, seconds_a_step=trial.slowest_call, pooled=False)
        else:
            one_by_one = structs.replace(environment, max_batch=1)
            world = SingleWorld(one_by_one, make, alone=True, pooled=False)
        if not trial:
            return UntimedWorld(**vars(world))
        return rolling_world(world, trial.seconds_a_step) or world

    return builder(
        build, {key: str(value) for key, value in defaults.items()} | {**operator_options}
    )


def _try_out(make: Callable[[], Single], environment: Environment) -> tuple[Trial | None, bool]:
    """A trial, and whether it shows that episodes may take turns."""
    with TURN.taken():
        made = [episode := make()]
        try:
            trial = Trial(episode, environment.action_space, environment.horizon, Episode.look)
        except Exception:  # Whoever plays that episode is told.
            return None, False
        else:
            passed = trial.may_interleave(episode, make)
            made += trial.others
            return trial, passed
        finally:
            discard(made)


def _shown(defaults: Mapping[str, Any], operator: Mapping[str, str]) -> tuple[Option, ...]:
    """A default that is text is hidden too. It may be a key from the server's environment."""
    hidden = [key for key, value in defaults.items() if key in operator or isinstance(value, str)]
    return without_values((Option(key, "", str(value)) for key, value in defaults.items()), hidden)


def _option_defaults(run: Callable[..., object]) -> dict[str, Any]:
    declared = signature(run, annotation_format=Format.FORWARDREF)
    try:
        declared.bind("decide", "signal", "seed")
    except TypeError:
        raise ShailError(
            "A Simulation's function is called as run(decide, signal, seed). "
            "Take those three, and give any further parameter a default."
        ) from None
    further = list(declared.parameters.values())[3:]
    return {p.name: p.default for p in further if type(p.default) in (bool, int, float, str)}


def _describe(
    name: str, simulation: Simulation, space: ActionSpace, options: tuple[Option, ...]
) -> Environment:
    hidden = simulation.score if simulation.score != simulation.shaping else None
    return Environment(
        name=name,
        about=(getdoc(simulation.run) or "").partition("\n")[0],
        features=tuple(_feature(*declared) for declared in simulation.features.items()),
        signals=tuple(Signal(signal, score_only=signal == hidden) for signal in simulation.signals),
        candidates=tuple(_feature(*declared) for declared in simulation.candidates.items()),
        **action_fields(space),
        **horizon_fields(simulation.horizon),
        max_batch=simulation.max_batch,
        options=options,
        shapings=(Shaping("default", simulation.shaping),) if simulation.shaping else (),
        score=simulation.score,
        legal=simulation.legal or bool(simulation.candidates),
    )


def _feature(name: str, kind: Any) -> Feature:
    if isinstance(kind, type) and kind in (float, int, bool):
        return Feature(name, "BINARY" if kind is bool else "REAL")
    if isinstance(kind, str | set) or not isinstance(kind, Iterable):
        raise ShailError(
            f"The feature {name} is declared as {kind!r}. "
            "Give float, int, bool, or a list of its categories."
        )
    return Feature(name, "CATEGORICAL", categories=tuple(map(str, kind)))


class CutShort(BaseException):
    """Unwinds a simulation whose episode is over. `except Exception` lets it pass."""


class Episode:
    """A simulation, as a `Single`."""

    def __init__(
        self,
        run: Callable[..., object],
        environment: Environment,
        actions: DeclaredActions | CandidatePlaces,
    ) -> None:
        self._run, self._environment, self._actions = run, environment, actions
        self._all_legal = np.ones(actions.space.logits, bool)
        self._codes = {feature.name: feature.codes for feature in environment.features}
        self._attribute_codes = {each.name: each.codes for each in environment.candidates}
        self._no_signals = dict.fromkeys(environment.signal_names, 0.0)
        self._thread: Thread | None = None
        self._driver: Driver | None = None

    # The batch's side.

    def reset(self, seed: int) -> None:
        self.close()
        self._row: dict[str, Any] = dict(self._no_signals)
        # To the thread: an action, or None to stop. From it: an ending, or what it raised.
        self._choices: SimpleQueue[Any] = SimpleQueue()
        self._pauses: SimpleQueue[int | BaseException] = SimpleQueue()
        self._thread = Thread(target=self._play, args=(seed,), name="simulation", daemon=True)
        self._thread.start()
        if self._next_pause() != RUNNING:
            raise UserCodeError(
                f"{self._environment.name} returned before its first decision, with seed {seed}. "
                "Call decide at least once in every episode."
            )

    def step(self, action: Any) -> int:
        legal, space = self._row["legal"], self._actions.space
        if legal is not self._all_legal and not space.obeys(np.array([action]), legal[None])[0]:
            native = self._actions.native(action)
            raise ShailError(f"The action {native} is illegal now. See `legal`.")
        self._row |= self._no_signals
        self._choices.put(action)
        return self._next_pause()

    def drive(self, driver: Driver) -> None:
        """Play on to the end. Taking turns with the thread would cost more than most steps do."""
        if (action := driver(RUNNING)) is not None:
            self._driver = driver
            if ending := self.step(action):
                driver(ending)

    def read(self, column: str) -> Any:
        return self._row[column]

    def look(self) -> State:
        """For a trial."""
        return {name: np.array(value, float) for name, value in self._row.items()}

    def close(self) -> None:
        if self._thread:
            self._choices.put(None)
            self._thread.join(_SECONDS_TO_UNWIND)

    def _next_pause(self) -> int:
        if isinstance(pause := self._pauses.get(), int):
            return pause
        while type(pause.__cause__) is type(pause):  # SimPy raises a copy, from its own loop.
            pause = pause.__cause__
        if isinstance(pause, Exception):
            raise pause
        raise UserCodeError(f"{self._environment.name} raised {pause!r}. Return to end an episode.")

    # The simulation's side.

    def _play(self, seed: int) -> None:
        try:
            self._run(self._decide, self._signal, seed)
            self._pauses.put(TERMINATED)
        except BaseException as error:
            self._pauses.put(error)

    def _decide(
        self, features: Mapping[str, Any] = {}, legal: Any = None, *, candidates: Any = None
    ) -> Any:
        row = self._row
        row["features"], row["legal"] = _numbers(features, self._codes), self._mask(legal)
        row |= self._listed(candidates)
        pause: int | Exception = RUNNING
        if self._driver:
            try:
                if (choice := self._driver(RUNNING)) is not None:
                    row |= self._no_signals
                    return self._actions.native(choice)
            except Exception as error:  # It is not the simulation's, which must not catch it.
                pause = error
            self._driver = None
        self._pauses.put(pause)
        if (choice := self._choices.get()) is None:
            self._choices.put(None)  # For a simulation that catches everything and asks again.
            raise CutShort
        return self._actions.native(choice)

    def _signal(self, **amounts: float) -> None:
        for name, amount in amounts.items():
            require_among("signal", name, self._no_signals)
            self._row[name] += _number(name, amount, {})

    def _listed(self, candidates: Any) -> dict[str, Any]:
        """The columns that hold them."""
        if not self._attribute_codes:
            if candidates is not None:
                raise UserCodeError("decide got candidates. Declare Simulation(candidates={...}).")
            return {}
        if isinstance(candidates, Mapping) or not isinstance(candidates, Iterable):
            raise UserCodeError(f"decide got {candidates!r:.100} for candidates. Give a list.")
        rows = [_attributes(each, self._attribute_codes) for each in candidates]
        require_sound_list(len(rows))
        return {"candidates": np.array(rows, np.float64), "legal": np.ones(len(rows), bool)}

    def _mask(self, legal: Any) -> Any:
        if legal is None:
            return self._all_legal
        if not self._environment.legal:
            raise UserCodeError("decide got legal actions. Declare Simulation(legal=True).")
        return self._actions.mask(legal)


def _numbers(values: Any, codes: Mapping[str, Mapping[str, int]]) -> list[float]:
    if not isinstance(values, Mapping) or values.keys() != codes.keys():
        raise UserCodeError(
            f"decide got {values!r:.300}. Give a dict of exactly: {listing(codes) or 'nothing'}."
        )
    return [_number(name, values[name], categories) for name, categories in codes.items()]


def _attributes(candidate: Any, codes: Mapping[str, Mapping[str, int]]) -> list[float]:
    """It may have further keys, such as an ID."""
    if not (isinstance(candidate, Mapping) and candidate.keys() >= codes.keys()):
        raise UserCodeError(
            f"A candidate is {candidate!r:.300}. Give a dict with: {listing(codes)}."
        )
    return [_number(name, candidate[name], categories) for name, categories in codes.items()]


def _number(name: str, value: Any, categories: Mapping[str, int]) -> float:
    if categories:
        require_among(f"category of {name}", str(value), categories)
        return categories[str(value)]
    try:
        return float(value)
    except TypeError, ValueError:
        raise UserCodeError(f"{name} is {value!r:.100}. Give a number.") from None

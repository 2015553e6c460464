"""Checks that wrong requests are refused, and end nothing but their own call.

The client never sends such requests, so these go out as plain messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, isfinite, nan
from typing import Any, NamedTuple

import grpc
import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from shail.conformance.findings import Doubt
from shail.conformance.trial import Trial
from shail_protocol import messages
from shail_protocol import simulator_pb2 as pb
from shail_protocol.actions import ActionPart
from shail_protocol.arrays import pack
from shail_protocol.episodes import Episodes
from shail_protocol.errors import ShailError
from shail_protocol.simulator_pb2_grpc import SimulatorStub

_MOST_SEEDS = 2**17
"""To try a larger max_batch would take a message that is itself too large."""


class BadRequest(NamedTuple):
    what: str
    requests: list[pb.PlayRequest]
    """Only the last is wrong."""
    code: StatusCode = StatusCode.INVALID_ARGUMENT


def bad_actions(trial: Trial) -> str:
    space, start, sound = trial.environment.action_space, _reset(trial.episodes[:1]), _sound(trial)
    wrong = {}
    # The first part of each kind stands for the others.
    for at in sorted({p.kind: at for at, p in reversed(list(enumerate(space.parts)))}.values()):
        part = space.parts[at]
        for code in _wrong_codes(part):
            action = sound.astype(np.result_type(sound, code))
            space.columns(action)[0, at] = code
            named = "the action" if part.name == "action" else f"{part.name} ="
            wrong[f"{named} {code:g}"] = action
    wrong["two actions for one episode"] = np.concatenate([sound, sound])
    if not space.is_single_choice:
        wrong["an action with a part too many"] = np.hstack([sound, sound[:, :1]])
    cases = [BadRequest(what, [start, _step(action)]) for what, action in wrong.items()]
    return _require_refused(trial, cases, if_accepted=ShailError)


def _sound(trial: Trial) -> NDArray[Any]:
    """The action that began the first episode, in the type that a learner sends."""
    assert trial.played.actions is not None
    return trial.played.actions[:1].astype(
        np.float64 if trial.environment.action_parts else np.int32
    )


def _wrong_codes(part: ActionPart) -> Iterator[float]:
    low, high = part.bounds
    for bound, outwards in (high, 1), (low, -1):
        if isfinite(bound) and isfinite(beyond := bound + outwards * max(1, abs(bound) // 2**20)):
            yield beyond
    if part.kind == "REAL":
        yield from (nan, inf)
    elif not (fraction := min(max(0, low), high - 1) + 0.5).is_integer():
        yield fraction


def bad_requests(trial: Trial) -> str:
    one, too_many = trial.episodes[:1], trial.environment.max_batch + 1
    step, missing = _step(_sound(trial)), StatusCode.NOT_FOUND
    cases = [
        BadRequest("a step before any reset", [step], StatusCode.FAILED_PRECONDITION),
        BadRequest(
            "an unknown environment", [_reset(replace(one, environment="no_such"))], missing
        ),
        BadRequest("an unknown column", [_reset(replace(one, columns=("no_such",)))], missing),
    ]
    if too_many <= _MOST_SEEDS:
        crowd = _reset(replace(one, seeds=trial.series.take(too_many), columns=()))
        cases.append(
            BadRequest("more seeds than max_batch", [crowd], StatusCode.RESOURCE_EXHAUSTED)
        )
    return _require_refused(trial, cases, if_accepted=Doubt)


def _require_refused(
    trial: Trial, cases: Sequence[BadRequest], if_accepted: type[Exception]
) -> str:
    answers = [(case, _status(trial, case)) for case in cases]
    for case, code in answers:
        if code == StatusCode.OK:
            raise if_accepted(f"It did not refuse {case.what}. Answer with {case.code.name}.")
    for case, code in answers:
        if code != case.code:
            raise Doubt(f"It refused {case.what} with {code.name}. Answer with {case.code.name}.")
    return f"{len(cases)} kinds refused, and the simulator lived on"


def _status(trial: Trial, case: BadRequest) -> StatusCode:
    """The status that ends the call. It is an error if the simulator stops working after it."""
    client, code = trial.sim.client, StatusCode.OK
    with client.access.open_channel(client.address) as channel:
        call = SimulatorStub(channel).Play(
            iter(case.requests), timeout=2 * client.timeout, metadata=client.access.metadata
        )
        try:
            list(call)
        except grpc.RpcError as error:
            code = error.code()
    remedy = f"End that call alone, with {case.code.name}."
    if code == StatusCode.DEADLINE_EXCEEDED:
        raise ShailError(f"After {case.what} the call never ended. {remedy}")
    try:
        trial.play(trial.request(trial.episodes.seeds[:1], horizon=1))
    except ShailError as error:
        raise ShailError(f"After {case.what} it stopped working. {remedy} {error}") from None
    return code


def _reset(episodes: Episodes) -> pb.PlayRequest:
    return pb.PlayRequest(reset=messages.write_episodes(episodes))


def _step(actions: NDArray[Any]) -> pb.PlayRequest:
    return pb.PlayRequest(actions=pack(actions))

"""Excerpts: a teacher's steps in the middle of an episode that somebody else was playing.

An answer to a question is an excerpt of one step, and a correction is a longer one. Each is an
episode of its own. Its lead-up is the decisions before it, which a policy with a history sees.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shail.data.vocabulary import checked_actions, checked_features
from shail_protocol.environment import Environment
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError

LEAD_UP = "lead_up"
"""The column of a table."""

type LeadUp = list[list[float]]
"""For each decision, oldest first: the features, and then the values of the action's parts."""
type LeadUps = NDArray[np.object_]
"""For each pair: a `LeadUp` if it is in an excerpt, and else None. An excerpt's first counts."""


def as_array(lead_ups: Sequence[LeadUp | None]) -> LeadUps:
    return np.fromiter(lead_ups, object, len(lead_ups))


def lead_up_of(features: Floats, values: NDArray[Any], time: int, length: int) -> LeadUp:
    """Up to `length` decisions before the one at `time`, from the decisions of an episode."""
    before = slice(max(time - length, 0), time)
    return list(np.column_stack([features[before], values[before]]).tolist())


def fingerprints(lead_ups: LeadUps) -> Floats:
    """A whole number that equal lead-ups share."""
    digests = (blake2b(cell_of(one).encode(), digest_size=6).digest() for one in lead_ups)
    return np.fromiter(map(int.from_bytes, digests), np.float64)


def cell_of(lead_up: LeadUp | None) -> str:
    return "" if lead_up is None else msgspec.json.encode(lead_up).decode()


def from_cell(cell: str, environment: Environment, place: str) -> LeadUp | None:
    if not cell.strip():
        return None
    try:
        lead_up = msgspec.json.decode(cell, type=list[list[float]])
        rows = np.array(lead_up)
    except ValueError, msgspec.MsgspecError:
        raise ShailError(
            f"{place}: {cell[:50]!r} is not what shail wrote there. Restore it, or put []."
        ) from None
    if lead_up:
        features, values = np.hsplit(rows, [len(environment.features)])
        checked_features(environment.features, features, lambda _: place)
        checked_actions(environment.action_space, values, lambda _: place)
    return lead_up

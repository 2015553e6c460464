"""Lists of candidates as users give them to a policy, and as its scorer sees them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shail.data.candidates import Lists
from shail_protocol.environment import Feature
from shail_protocol.episodes import Floats
from shail_protocol.errors import ShailError, listing


def read_lists(given: Any, legal: Any, attributes: Sequence[Feature]) -> tuple[Lists, bool]:
    """From one state's list or a list of such, with whether it was one state's."""
    is_list = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str)
    if not ((is_list or _is_table(given)) and len(given)):
        names = listing(attribute.name for attribute in attributes)
        raise ShailError(
            f"This policy chooses among candidates, and got {given!r:.100}. "
            f"Pass candidates=, a list of at least one, each with: {names}."
        )
    is_single = _is_table(given) or not _is_list_of_candidates(given[0])
    if legal is not None:
        legal = np.atleast_2d(np.asarray(legal, bool))
    if is_single:
        given = given[None] if isinstance(given, np.ndarray) else [given]
    is_padded = isinstance(given, np.ndarray) and given.ndim == 3
    lists = Lists.of(given, legal if is_padded else None, attributes)
    lists = lists.checked(attributes, lambda state: f"The candidates of state {state}")
    if legal is not None and not is_padded:
        lists = Lists.of(
            lists.padded(), legal & lists.legal if legal.shape == lists.legal.shape else legal
        )
    return lists, is_single


def scorer_inputs(attributes: Floats, states: Floats, legal: Any) -> Floats:
    """A row for each legal candidate: its attributes, and then the inputs of its state."""
    return np.hstack([attributes, states[np.nonzero(legal)[0]]])


def _is_table(given: Any) -> bool:
    return hasattr(given, "columns")


def _is_list_of_candidates(given: Any) -> bool:
    if _is_table(given) or isinstance(given, Mapping | str) or not np.iterable(given):
        return _is_table(given)
    return all(np.iterable(each) and not isinstance(each, str) for each in given)

"""Demonstrations as the rows of a table, from which the reader gets the very same numbers."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from shail.data.candidates import Lists
from shail.data.excerpts import LEAD_UP, LeadUps, cell_of
from shail.data.vocabulary import as_text
from shail_protocol.actions import ActionSpace
from shail_protocol.environment import Environment, Feature
from shail_protocol.episodes import Floats

ROWS_AT_ONCE = 10_000


class Pairs(Protocol):
    """What is written of `Demonstrations`."""

    features: Floats
    episodes: NDArray[Any]
    legal: NDArray[Any] | None
    lists: Lists | None
    lead_ups: LeadUps | None

    def codes(self, space: ActionSpace) -> NDArray[Any]: ...


def table_rows(demos: Pairs, environment: Environment) -> Iterator[Sequence[Any]]:
    """The header, and then the pairs, which are converted a block at a time to save memory."""
    lists = demos.lists
    rows = (
        _pair_rows(demos, environment)
        if lists is None
        else _candidate_rows(demos, lists, environment)
    )
    if demos.lead_ups is None:
        return rows
    lead_ups = demos.lead_ups if lists is None else demos.lead_ups[lists.owners]
    cells = chain([LEAD_UP], map(cell_of, lead_ups))
    return ([*row, cell] for row, cell in zip(rows, cells, strict=True))


def _pair_rows(demos: Pairs, environment: Environment) -> Iterator[Sequence[Any]]:
    space = environment.action_space
    legal = [] if demos.legal is None else [names[0] for names in legal_names(space)]
    yield ["episode", *environment.feature_names, *space.names, *legal]
    values = space.columns(space.values(demos.codes(space)))
    for start in range(0, len(values), ROWS_AT_ONCE):
        block = slice(start, start + ROWS_AT_ONCE)
        states = map(_cells, environment.features, demos.features[block].T, strict=True)
        actions = map(_plain, values[block].T)
        masks = [] if demos.legal is None else demos.legal[block].T.astype(int).tolist()
        yield from zip(demos.episodes[block].tolist(), *states, *actions, *masks, strict=True)


def _candidate_rows(
    demos: Pairs, lists: Lists, environment: Environment
) -> Iterator[Sequence[Any]]:
    columns = [*environment.features, *environment.candidates]
    yield ["episode", "decision", *(column.name for column in columns), "chosen"]
    owners, places = np.nonzero(lists.legal)
    chosen = (places == demos.codes(environment.action_space)[owners]).astype(int)
    for start in range(0, len(owners), ROWS_AT_ONCE):
        block = slice(start, start + ROWS_AT_ONCE)
        pairs = owners[block]
        values = np.hstack([demos.features[pairs], lists.rows[block]])
        labels = demos.episodes[pairs].tolist(), pairs.tolist()
        cells = map(_cells, columns, values.T, strict=True)
        yield from zip(*labels, *cells, chosen[block].tolist(), strict=True)


def legal_names(space: ActionSpace) -> list[tuple[str, str]]:
    """For each choice, what its column of flags is called: by its value, and by its name."""
    names = []
    for part in space.parts:
        prefix = "legal" if len(space.parts) == 1 else f"legal_{part.name}"
        choices = zip(part.values.tolist(), part.choices, strict=True)
        names += [(f"{prefix}_{value:.16g}", f"{prefix}_{name}") for value, name in choices]
    return names


def is_whole(numbers: Floats) -> bool:
    return bool(((numbers == numbers.round()) & (abs(numbers) < 2**53)).all())


def _cells(feature: Feature, column: Floats) -> list[Any]:
    if any(name != str(code) for name, code in feature.codes.items()):
        names = {code: as_text(name) for name, code in feature.codes.items()}
        return [names[code] for code in column.tolist()]
    return _plain(column)


def _plain(column: Floats) -> list[Any]:
    """With no .0 if all are whole."""
    return list((column.astype(np.int64) if is_whole(column) else column).tolist())
